//! The listener's certificate, and the authorities of its clients.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use rustls::{
    RootCertStore, ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier, danger::ClientCertVerifier},
    sign::CertifiedKey,
    version::TLS13,
};

const LARGEST_FILE: u64 = 1 << 20;
const RECHECK_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Pair {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Pair {
    fn load(&self) -> Result<CertifiedKey> {
        let (certificate, key) = (read(&self.certificate)?, read(&self.key)?);
        parse(&certificate, &key).with_context(|| format!("cannot use {:?} with {:?}", self.certificate, self.key))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let reading = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    ensure!(reading.with_context(|| format!("cannot read {path:?}"))? as u64 <= LARGEST_FILE, "{path:?} is over 1 MiB");
    Ok(bytes)
}

fn chain(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let chain = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    chain.filter(|chain| !chain.is_empty()).context("no PEM certificate was found")
}

fn parse(certificate: &[u8], key: &[u8]) -> Result<CertifiedKey> {
    // The parser's error can quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| anyhow!("no PEM private key was found"))?;
    CertifiedKey::from_der(chain(certificate)?, key, &aws_lc_rs::default_provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => anyhow!("the key is not the certificate's"),
        other => other.into(),
    })
}

/// A certificate and its key, in PEM.
fn generate() -> Result<(String, String)> {
    let made = rcgen::generate_simple_self_signed(["localhost", "127.0.0.1"].map(String::from))?;
    Ok((made.cert.pem(), made.signing_key.serialize_pem()))
}

/// A pair that comes from files is read again for a handshake. While they are broken, the last good pair serves.
#[derive(Debug)]
pub struct Identity {
    files: Option<Pair>,
    current: Mutex<Current>,
}

#[derive(Debug)]
struct Current {
    key: Arc<CertifiedKey>,
    checked: Instant,
    broken: bool,
}

impl Identity {
    pub fn self_signed() -> Result<Self> {
        let (certificate, key) = generate()?;
        Ok(Self::new(parse(certificate.as_bytes(), key.as_bytes())?, None))
    }

    pub fn from_files(files: Pair) -> Result<Self> {
        Ok(Self::new(files.load()?, Some(files)))
    }

    /// Makes a self-signed pair there if the directory has neither half.
    pub fn in_directory(directory: &Path) -> Result<Self> {
        let file = |extension| directory.join("cloud-controller-manager").with_extension(extension);
        let files = Pair { certificate: file("crt"), key: file("key") };
        if !files.certificate.exists() && !files.key.exists() {
            let (certificate, key) = generate()?;
            fs::create_dir_all(directory)
                .and_then(|()| File::options().write(true).create_new(true).mode(0o600).open(&files.key))
                .and_then(|mut file| file.write_all(key.as_bytes()))
                .and_then(|()| fs::write(&files.certificate, certificate))
                .with_context(|| format!("cannot write to {directory:?}"))?;
        }
        Self::from_files(files)
    }

    fn new(key: CertifiedKey, files: Option<Pair>) -> Self {
        Self { files, current: Mutex::new(Current { key: Arc::new(key), checked: Instant::now(), broken: false }) }
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(files) = self.files.as_ref().filter(|_| current.checked.elapsed() >= RECHECK_AFTER) {
            let loaded = files.load();
            let was_broken = std::mem::replace(&mut current.broken, loaded.is_err());
            current.checked = Instant::now();
            match loaded {
                Ok(key) if key.cert != current.key.cert => {
                    tracing::info!("serving a renewed certificate");
                    current.key = Arc::new(key);
                }
                Err(error) if !was_broken => {
                    tracing::warn!(error = format!("{error:#}"), "keeping the old certificate")
                }
                _ => {}
            }
        }
        Some(current.key.clone())
    }
}

/// Asks for a certificate of the authorities in `path`, and lets clients without one through to the other checks.
pub fn client_verifier(path: &Path) -> Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(chain(&read(path)?).with_context(|| format!("cannot use {path:?}"))?);
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), aws_lc_rs::default_provider().into());
    Ok(verifier.allow_unauthenticated().build()?)
}

pub fn tls(identity: Identity, clients: Option<Arc<dyn ClientCertVerifier>>, only_1_3: bool) -> Result<ServerConfig> {
    let versions = if only_1_3 { &[&TLS13] } else { rustls::DEFAULT_VERSIONS };
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(versions)?
        .with_client_cert_verifier(clients.unwrap_or_else(WebPkiClientVerifier::no_client_auth))
        .with_cert_resolver(Arc::new(identity));
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

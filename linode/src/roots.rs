//! The certificate authorities to trust, chosen as Go chooses them.

use std::path::{Path, PathBuf};

use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const SYSTEM_DIRECTORIES: &str = "/etc/ssl/certs:/etc/pki/tls/certs";

/// The union of one bundle file, the files of some directories, and `LINODE_CA`.
#[derive(Clone, Debug, Default)]
pub struct TrustedRoots(Vec<CertificateDer<'static>>);

#[derive(Debug, thiserror::Error)]
#[error("LINODE_CA is {0:?}, which is not a readable PEM file with a certificate; correct the path or unset it")]
pub struct RootsError(PathBuf);

impl TrustedRoots {
    /// `file` (`SSL_CERT_FILE`) and `directories` (`SSL_CERT_DIR`) each replace only their own half of the system's
    /// roots, and files there that hold no certificate are passed over.
    pub fn load(file: Option<&Path>, directories: Option<&str>, linode_ca: Option<&Path>) -> Result<Self, RootsError> {
        let bundle = file.or_else(|| SYSTEM_BUNDLES.iter().map(Path::new).find(|path| path.is_file()));
        let mut roots = bundle.map(certificates).unwrap_or_default();
        for directory in directories.unwrap_or(SYSTEM_DIRECTORIES).split(':') {
            let files = std::fs::read_dir(directory).into_iter().flatten().flatten();
            roots.extend(files.flat_map(|entry| certificates(&entry.path())));
        }
        if let Some(path) = linode_ca {
            let own = certificates(path);
            if own.is_empty() {
                return Err(RootsError(path.to_owned()));
            }
            roots.extend(own);
        }
        roots.sort_unstable_by(|a, b| a.as_ref().cmp(b.as_ref()));
        roots.dedup();
        Ok(Self(roots))
    }

    pub fn store(&self) -> RootCertStore {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(self.0.iter().cloned());
        store
    }

    pub fn for_reqwest(&self) -> impl Iterator<Item = reqwest::Certificate> {
        self.0.iter().filter_map(|der| reqwest::Certificate::from_der(der).ok())
    }
}

fn certificates(path: &Path) -> Vec<CertificateDer<'static>> {
    let pem = if path.is_file() { std::fs::read(path).unwrap_or_default() } else { Vec::new() };
    let is_anchor = |der: &CertificateDer<'_>| RootCertStore::empty().add(der.clone()).is_ok();
    CertificateDer::pem_slice_iter(&pem).flatten().filter(is_anchor).collect()
}

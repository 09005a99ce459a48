//! The settings of the HTTPS listener.

use std::net::{Ipv4Addr, SocketAddr};

use super::{Reader, cluster, flags::*, value::TlsVersion};
use crate::serving::{self, Identity, OpenPaths, Pair};

/// `None` when the listener is off, or after a fault.
pub fn read(reader: &mut Reader) -> Option<serving::Settings> {
    let address = reader.given(&BIND).unwrap_or(Ipv4Addr::UNSPECIFIED.into());
    let version = reader.get(&TLS_VERSION);
    if version == TlsVersion::Obsolete {
        reader.notice(format!("{TLS_VERSION} names a version that is not offered; the lowest is VersionTLS12"));
    }
    let open = OpenPaths::new(super::controller::names(reader.get(&OPEN_PATHS)));
    if open.is_none() {
        reader.refuse(&OPEN_PATHS, "paths with * only at their end");
    }
    let port = reader.within(&PORT, 0..=65535).filter(|port| *port != 0)? as u16;
    let identity = match (reader.filled(&CERT_FILE), reader.filled(&KEY_FILE), reader.filled(&CERT_DIR)) {
        (Some(certificate), Some(key), _) => Identity::from_files(Pair { certificate, key })
            .map_err(|error| format!("{CERT_FILE} and {KEY_FILE} must be a PEM certificate and its key: {error:#}")),
        (None, None, Some(directory)) => Identity::in_directory(&directory)
            .map_err(|error| format!("{CERT_DIR} must be writable or hold a matching pair: {error:#}")),
        (None, None, None) => Identity::self_signed().map_err(|error| format!("cannot make a certificate: {error:#}")),
        _ => Err(format!("only one of {CERT_FILE} and {KEY_FILE} is set; give both or neither")),
    };
    let identity = reader.accept(identity);
    let clients = reader.filled(&CLIENT_CA).map(|path| serving::client_verifier(&path)).transpose();
    let clients = reader.accept(clients.map_err(|error| format!("{CLIENT_CA} must hold PEM certificates: {error:#}")));
    Some(serving::Settings {
        address: SocketAddr::new(address, port),
        authentication: cluster::for_reviews(reader, &AUTHENTICATION),
        authorization: cluster::for_reviews(reader, &AUTHORIZATION),
        tls: reader.accept(serving::tls(identity?, clients?, version == TlsVersion::V13))?,
        open: open?,
    })
}

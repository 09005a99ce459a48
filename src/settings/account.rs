//! The way to the Linode API.

use std::{path::Path, time::Duration};

use linode::{Client, ClientSettings, Endpoint, RootsError, TokenSource, TrustedRoots};

use super::{Reader, flags, variables::*};

/// `None` after a fault.
pub fn read(reader: &mut Reader) -> Option<Client> {
    let endpoint = Endpoint::new(&reader.get(&URL), &reader.get(&API_VERSION));
    let (file, ttl) = (reader.get(&TOKEN_FILE), reader.lenient(&TOKEN_TTL).0);
    let token = TokenSource::new(&file, ttl, reader.given(&TOKEN).as_deref());
    let own_authority = reader.given(&CA);
    let roots = roots(reader, own_authority.as_deref());
    let timeout = reader.lenient(&TIMEOUT).0;
    let debug = reader.get(&flags::LINODE_DEBUG) | reader.lenient(&DEBUG);
    let (endpoint, token, roots) = (reader.accept(endpoint), reader.accept(token), reader.accept(roots));
    reader.accept(Client::new(ClientSettings { endpoint: endpoint?, token: token?, roots: roots?, timeout, debug }))
}

/// The system's authorities, and those in `further`.
pub fn roots(reader: &mut Reader, further: Option<&Path>) -> Result<TrustedRoots, RootsError> {
    TrustedRoots::load(reader.given(&CERT_FILE).as_deref(), reader.given(&CERT_DIR).as_deref(), further)
}

/// `None` unless the token health checker runs.
pub fn token_check_period(reader: &mut Reader) -> Option<Duration> {
    let period = reader.period(&flags::TOKEN_CHECK_PERIOD);
    reader.get(&flags::TOKEN_CHECK).then_some(period)
}

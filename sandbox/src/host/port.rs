//! Ports for programs that cannot pick their own.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Below every system's ephemeral range, so no outgoing connection takes one while its server starts or restarts.
const CANDIDATES: Range<u16> = 15_000..29_000;

/// A loopback TCP port that no other sandbox on this machine picks while this value lives.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is the lock: it works across processes and vanishes with its holder.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        (0..1000)
            .find_map(|_| Self::exactly(rand::random_range(CANDIDATES)).ok())
            .with_context(|| format!("no loopback port in {CANDIDATES:?} is free"))
    }

    pub fn exactly(number: u16) -> Result<Self> {
        let address = (Ipv4Addr::LOCALHOST, number);
        let lock = UdpSocket::bind(address).and_then(|lock| TcpListener::bind(address).map(|_| lock));
        Ok(Self { number, _lock: lock.with_context(|| format!("port {number} of 127.0.0.1 is in use"))? })
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_is_free_for_its_server_but_not_for_another_sandbox() {
        let port = Port::reserve().unwrap();
        assert!(Port::exactly(port.number()).is_err());
        TcpListener::bind(port.address()).unwrap();
    }
}

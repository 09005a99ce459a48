//! A TCP relay: a second address for a server, or a network link that can be cut.

use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::background::{self, Task};

#[derive(Debug)]
pub struct Relay {
    address: SocketAddr,
    cut: watch::Sender<bool>,
    _listener: Task,
}

impl Relay {
    /// Forwards a free port of the local address `ip` to `target`.
    pub fn open(ip: IpAddr, target: SocketAddr) -> Result<Self> {
        let (cut, is_cut) = watch::channel(false);
        let (address, listener) = background::serve(ip, move |client| {
            let mut is_cut = is_cut.clone();
            async move {
                tokio::select! {
                    biased;
                    _ = async { is_cut.wait_for(|cut| *cut).await.is_ok() } => {}
                    _ = forward(client, target) => {}
                }
            }
        })?;
        Ok(Self { address, cut, _listener: listener })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes every connection, and each new one until [`Relay::restore`].
    pub fn cut(&self) {
        self.cut.send_replace(true);
    }

    pub fn restore(&self) {
        self.cut.send_replace(false);
    }
}

async fn forward(mut client: TcpStream, target: SocketAddr) -> std::io::Result<(u64, u64)> {
    let mut server = TcpStream::connect(target).await?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await
}

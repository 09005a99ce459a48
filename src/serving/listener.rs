//! Accepts connections, within limits that keep idle or slow clients from using up memory.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use socket2::{Domain, Socket, Type};
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::access::User;

const MOST_CONNECTIONS: usize = 128;
const LARGEST_HEAD: usize = 64 << 10;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// Longer than the usual time between scrapes, so that Prometheus keeps its connection.
const IDLE_LIMIT: Duration = Duration::from_secs(90);

/// An unspecified address covers both families, where the host has IPv6.
pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    if !address.ip().is_unspecified() {
        return bind_exactly(address);
    }
    bind_exactly((Ipv6Addr::UNSPECIFIED, address.port()).into()).or_else(|error| match error.kind() {
        io::ErrorKind::AddrInUse => Err(error),
        _ => bind_exactly((Ipv4Addr::UNSPECIFIED, address.port()).into()),
    })
}

fn bind_exactly(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(128)?;
    TcpListener::from_std(socket.into())
}

pub async fn serve(socket: TcpListener, tls: rustls::ServerConfig, routes: Router) {
    let acceptor = TlsAcceptor::from(Arc::new(tls));
    let mut open = std::collections::VecDeque::<tokio::task::JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            // Out of file descriptors, most likely.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        // The oldest makes room, so that clients which only hold connections cannot shut out the kubelet's probe.
        open.retain(|connection| !connection.is_finished());
        if open.len() >= MOST_CONNECTIONS {
            open.pop_front().inspect(|oldest| oldest.abort());
        }
        open.push_back(tokio::spawn(converse(stream, acceptor.clone(), routes.clone())));
    }
}

async fn converse(stream: TcpStream, acceptor: TlsAcceptor, routes: Router) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let stream = timeout(HANDSHAKE_LIMIT, acceptor.accept(stream)).await.ok()?.ok()?;
    let peer = stream.get_ref().1.peer_certificates().and_then(|chain| User::of_certificate(chain.first()?));
    let service = TowerToHyperService::new(routes.layer(Extension(peer)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_LIMIT).max_buf_size(LARGEST_HEAD);
    http.serve_connection(TokioIo::new(stream), service).await.ok()
}

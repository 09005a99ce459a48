//! A loopback proxy before the API server that fails every pod CIDR patch, and keeps the first to deliver it late.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    extract::Request,
    http::{self, StatusCode, header::CONTENT_TYPE, request::Parts},
    response::{IntoResponse, Response},
};
use sandbox::{World, control_plane::connect};
use tokio::{net::TcpListener, task::JoinSet};

#[derive(Clone)]
struct Shared {
    upstream: kube::Client,
    kept: Arc<OnceLock<(Parts, Bytes)>>,
}

pub struct HoldingProxy {
    pub url: String,
    shared: Shared,
    _server: JoinSet<std::io::Result<()>>,
}

impl HoldingProxy {
    pub async fn open(world: &World) -> Result<Self> {
        let shared = Shared { upstream: connect(&world.plane.controller_kubeconfig()).await?, kept: Arc::default() };
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (url, state) = (format!("http://{}", listener.local_addr()?), shared.clone());
        let router = Router::new().fallback(async move |request: Request| {
            state.answer(request).await.unwrap_or_else(|_| StatusCode::BAD_GATEWAY.into_response())
        });
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, router).into_future());
        Ok(Self { url, shared, _server: server })
    }

    pub fn holds_a_patch(&self) -> bool {
        self.shared.kept.get().is_some()
    }

    pub async fn deliver(&self) -> Result<StatusCode> {
        let (head, body) = self.shared.kept.get().context("no patch was sent")?;
        Ok(self.shared.forward(head, body).await?.status())
    }
}

impl Shared {
    async fn answer(&self, request: Request) -> Result<Response> {
        let (head, body) = request.into_parts();
        let body = to_bytes(body, usize::MAX).await?;
        if String::from_utf8_lossy(&body).contains("\"podCIDR\"") {
            self.kept.get_or_init(|| (head, body));
            return Ok(StatusCode::GATEWAY_TIMEOUT.into_response());
        }
        self.forward(&head, &body).await
    }

    async fn forward(&self, head: &Parts, body: &Bytes) -> Result<Response> {
        let mut request = http::Request::builder().method(&head.method).uri(&head.uri);
        if let Some(kind) = head.headers.get(CONTENT_TYPE) {
            request = request.header(CONTENT_TYPE, kind);
        }
        Ok(self.upstream.send(request.body(body.to_vec().into())?).await?.map(Body::new))
    }
}

//! The same edits under one replica that exports no span, and under one that exports all.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use axum::body::Body;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;

use super::Options;
use super::report::Bound::{AtLeast, Below};
use super::report::{Findings, ratio};
use super::rig::{Rig, Served};
use crate::Launch;
use crate::host::background::{self, Task};
use crate::simulator::RateLimits;

const EXPORT_PERIOD: Duration = Duration::from_millis(500);

pub async fn run(options: &Options, findings: &mut Findings) -> Result<()> {
    let rig = Rig::open(options).await?;
    rig.world.cloud.set_rate_limits(Some(RateLimits::generous()));
    let received = Arc::new(AtomicUsize::new(0));
    let (endpoint, _collector) = collector(received.clone())?;
    let plain = Rig::launch().flags(["--leader-elect=false"]);
    let traced = (plain.clone().env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint))
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
        .env("OTEL_TRACES_SAMPLER", "always_on")
        .env("OTEL_BSP_SCHEDULE_DELAY", EXPORT_PERIOD.as_millis().to_string());
    rig.start(1, plain.clone())?;
    let (_, services) = rig.populate().await?;

    // In this order, a machine that grows steadily faster or slower favours neither.
    let mut times = Vec::new();
    for launch in [&plain, &traced, &traced, &plain] {
        times.push(measure(&rig, &services, launch).await?);
    }
    let (plain, traced): (Option<Duration>, Option<Duration>) =
        ([times[0], times[3]].into_iter().sum(), [times[1], times[2]].into_iter().sum());
    findings.note("cpu_s_without_tracing", plain);
    findings.note("cpu_s_with_tracing", traced);
    findings.claim("exported_kib", ratio(received.load(Ordering::Relaxed), 1024.0), AtLeast(1.0));
    findings.claim("extra_cpu_percent", ratio(traced, plain).map(|ratio| 100.0 * (ratio - 1.0)), Below(10.0));
    Ok(())
}

/// The CPU time of the edits under a fresh replica, once it has warmed up.
async fn measure(rig: &Rig<'_>, services: &[Served], launch: &Launch) -> Result<Option<Duration>> {
    rig.world.living_replicas().iter().for_each(|replica| replica.kill());
    rig.start(1, launch.clone())?;
    rig.edit_each(services, 1).await?;
    rig.world.await_quiet(3 * EXPORT_PERIOD).await?;
    let before = rig.cpu_time();
    rig.edit_each(services, rig.options.edits).await?;
    tokio::time::sleep(3 * EXPORT_PERIOD).await;
    Ok(rig.cpu_time_since(before))
}

/// Accepts OTLP over HTTP and counts the bytes.
fn collector(received: Arc<AtomicUsize>) -> Result<(String, Task)> {
    let accept = hyper::service::service_fn(move |request: http::Request<Incoming>| {
        let received = received.clone();
        async move {
            let body = axum::body::to_bytes(Body::new(request.into_body()), usize::MAX).await?;
            received.fetch_add(body.len(), Ordering::Relaxed);
            Ok::<_, axum::Error>(http::Response::new(Body::empty()))
        }
    });
    let (address, task) = background::serve(Ipv4Addr::LOCALHOST.into(), move |stream| {
        let connection =
            hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), accept.clone());
        async { drop(connection.await) }
    })?;
    Ok((format!("http://{address}"), task))
}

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
use super::rig::{RECONCILES, Rig, Served};
use crate::Launch;
use crate::host::background::{self, Task};
use crate::simulator::RateLimits;

const SPANS: &str = "linode_ccm_exported_spans_total";
const EXPORT_PERIOD: Duration = Duration::from_millis(500);
/// In each, the two clusters swap roles once.
const ROUNDS: usize = 2;

pub async fn run(options: &Options, findings: &mut Findings) -> Result<()> {
    let received = Arc::new(AtomicUsize::new(0));
    let (endpoint, _collector) = collector(received.clone())?;
    let plain = Rig::launch().flags(["--leader-elect=false"]);
    let traced = (plain.clone().flags(["--trace-idle-checks"]).env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint))
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
        .env("OTEL_TRACES_SAMPLER", "always_on")
        .env("OTEL_BSP_SCHEDULE_DELAY", EXPORT_PERIOD.as_millis().to_string());
    let left = Side::open(options, &plain).await?;
    if left.rig.world.fleet_metric(RECONCILES).await?.is_none() {
        // Another controller has neither the flag nor the spans.
        findings.note("extra_cpu_percent", None::<f64>);
        return Ok(());
    }
    let right = Side::open(options, &plain).await?;

    // A shared machine's speed varies by more than the figure from one moment to the next, so both run at once.
    let (mut without, mut with, mut spans) = (Vec::new(), Vec::new(), Vec::new());
    for (untraced_side, traced_side) in [(&left, &right), (&right, &left)].repeat(ROUNDS) {
        tokio::try_join!(untraced_side.warm_up(&plain), traced_side.warm_up(&traced))?;
        let times = tokio::try_join!(untraced_side.measure(), traced_side.measure())?;
        without.push(times.0);
        with.push(times.1);
        let world = &traced_side.rig.world;
        spans.extend(ratio(world.fleet_metric(SPANS).await?, world.fleet_metric(RECONCILES).await?));
    }
    let (without, with): (Option<Duration>, Option<Duration>) = (without.into_iter().sum(), with.into_iter().sum());
    findings.note("cpu_s_without_tracing", without);
    findings.note("cpu_s_with_tracing", with);
    findings.claim("exported_kib", ratio(received.load(Ordering::Relaxed), 1024.0), AtLeast(1.0));
    findings.claim("spans_per_reconcile", spans.into_iter().reduce(f64::min).unwrap_or(0.0), AtLeast(1.0));
    findings.claim("extra_cpu_percent", ratio(with, without).map(|ratio| 100.0 * (ratio - 1.0)), Below(10.0));
    Ok(())
}

/// One of two equal clusters.
struct Side<'a> {
    rig: Rig<'a>,
    services: Vec<Served>,
}

impl<'a> Side<'a> {
    async fn open(options: &'a Options, launch: &Launch) -> Result<Self> {
        let rig = Rig::open(options).await?;
        rig.world.cloud.set_rate_limits(Some(RateLimits::generous()));
        rig.start(1, launch.clone())?;
        Ok(Self { services: rig.populate().await?.1, rig })
    }

    /// Replaces the replica.
    async fn warm_up(&self, launch: &Launch) -> Result<()> {
        self.rig.world.living_replicas().iter().for_each(|replica| replica.kill());
        self.rig.start(1, launch.clone())?;
        self.rig.edit_each(&self.services, 1).await?;
        // Long enough for the reads that a new replica puts off.
        self.rig.world.await_quiet(6 * EXPORT_PERIOD).await
    }

    /// The CPU time of the edits, and of exporting their spans.
    async fn measure(&self) -> Result<Option<Duration>> {
        let before = self.rig.cpu_time();
        self.rig.edit_each(&self.services, self.rig.options.edits).await?;
        tokio::time::sleep(3 * EXPORT_PERIOD).await;
        Ok(self.rig.cpu_time_since(before))
    }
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

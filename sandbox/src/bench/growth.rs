//! The same cold start at several sizes, each on a fresh cluster.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::report::Bound::AtMost;
use super::report::{Findings, ratio};
use super::rig::Rig;
use super::{Options, rising};

struct Cost {
    objects: usize,
    cpu: Option<Duration>,
    memory_mib: Option<f64>,
}

pub async fn run(options: &Options, findings: &mut Findings) -> Result<()> {
    let mut costs = Vec::new();
    for nodes in rising(&options.growth_nodes) {
        let rig = Rig::open(options).await?;
        rig.add_nodes(nodes).await?;
        let began = Instant::now();
        rig.start(options.replicas, Rig::launch())?;
        findings.note(&format!("nodes_{nodes}_initialised_s"), rig.await_initialised(nodes).await? - began);
        let took = rig.await_routed(nodes).await? - began;
        costs.push(record(findings, "nodes", &rig, nodes, took, rig.cpu_time()));
    }
    compare(findings, "nodes", &costs);

    costs.clear();
    for services in rising(&options.growth_services) {
        let rig = Rig::open(options).await?;
        rig.add_nodes(options.nodes).await?;
        rig.start(options.replicas, Rig::launch())?;
        rig.await_routed(options.nodes).await?;
        let (began, cpu) = (Instant::now(), rig.cpu_time());
        rig.add_services(0..services).await?;
        let took = rig.await_served(services).await? - began;
        costs.push(record(findings, "services", &rig, services, took, rig.cpu_time_since(cpu)));
    }
    compare(findings, "services", &costs);
    Ok(())
}

fn record(
    findings: &mut Findings,
    kind: &str,
    rig: &Rig,
    objects: usize,
    took: Duration,
    cpu: Option<Duration>,
) -> Cost {
    let (name, memory_mib) = (|figure| format!("{kind}_{objects}_{figure}"), rig.peak_memory_mib());
    // An object needs one write, and this is how long those take at the limit's sustained rate.
    let limit = rig.options.limits().default;
    let allowed = limit.window.as_secs_f64() * objects as f64 / f64::from(limit.calls);
    findings.claim(&name("done_s"), took, AtMost(1.5 * allowed));
    findings.note(&name("cpu_s"), cpu);
    findings.note(&name("peak_replica_mib"), memory_mib);
    findings.note(&name("calls"), rig.calls_since(0));
    findings.claim(&name("calls_refused_429"), rig.refused_calls(), AtMost(0.0));
    Cost { objects, cpu, memory_mib }
}

fn compare(findings: &mut Findings, kind: &str, costs: &[Cost]) {
    if let [smallest, .., largest] = costs {
        let bound = ratio(largest.objects, smallest.objects).map(AtMost);
        findings.claim(&format!("{kind}_cpu_growth"), ratio(largest.cpu, smallest.cpu), bound);
        findings.claim(&format!("{kind}_memory_growth"), ratio(largest.memory_mib, smallest.memory_mib), bound);
    }
}

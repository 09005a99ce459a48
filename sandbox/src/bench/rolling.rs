//! Every Node is replaced, by a tool that waits for the new Nodes but not for the load balancers.

use std::collections::HashSet;
use std::net::IpAddr;
use std::time::Instant;

use anyhow::Result;

use super::Options;
use super::report::Bound::{AtLeast, AtMost};
use super::report::Findings;
use super::rig::Rig;
use crate::simulator::Account;

const BATCH: usize = 10;

pub async fn run(options: &Options, findings: &mut Findings) -> Result<()> {
    let rig = Rig::open(options).await?;
    rig.start(options.replicas, Rig::launch())?;
    let (old, _) = rig.populate().await?;
    let (cloud, batches) = (&rig.world.cloud, old.chunks(BATCH.min(old.len().div_ceil(4))));
    // The roll takes at least one window: in less, no controller is sure to get a single call.
    let mut pace = tokio::time::interval(options.window() / batches.len() as u32);
    pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);

    let (mark, began, mut fewest) = (cloud.mark(), Instant::now(), usize::MAX);
    pace.tick().await;
    for batch in batches {
        rig.add_nodes(batch.len()).await?;
        rig.await_routed(old.len() + batch.len()).await?;
        pace.tick().await;
        for instance in batch {
            rig.world.delete_node(&instance.label).await?;
            cloud.remove_instance(instance.id)?;
        }
        // Unless the controller drops a living backend, this is when a port has the fewest.
        fewest = fewest.min(cloud.inspect(fewest_living_backends));
    }
    let replaced = Instant::now();
    rig.until("every port has the new Nodes", || cloud.inspect(fewest_living_backends) == old.len()).await?;
    let caught_up = rig.await_backends(old.len()).await?;

    findings.note("replacement_s", replaced - began);
    findings.note("catching_up_s", caught_up - replaced);
    findings.note("calls", rig.calls_since(mark));
    findings.claim("fewest_living_backends_of_a_port", fewest, AtLeast(1.0));
    findings.claim("ports_emptied", cloud.inspect(|account| account.ports_emptied), AtMost(0.0));
    findings.claim("calls_refused_429", rig.refused_calls(), AtMost(0.0));
    Ok(())
}

/// Over all ports. A backend whose Linode is gone does not count.
fn fewest_living_backends(account: &Account) -> usize {
    let living: HashSet<IpAddr> =
        account.instances.values().filter_map(|it| Some(it.vpc.as_ref()?.address.into())).collect();
    let configs = account.balancers.values().flat_map(|balancer| &balancer.configs);
    configs
        .map(|it| it.backends.iter().filter(|backend| living.contains(&backend.address.ip())).count())
        .min()
        .unwrap_or(0)
}

//! What goes wrong during a soak.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use tokio::time::sleep;

use super::{Counts, REPLICAS};
use crate::world::PATIENCE;
use crate::{Fault, Launch, Simulator, World};

pub const REQUEST_TIMEOUT_SECONDS: u64 = 5;
const SHARE_OF_CALLS: f64 = 0.08;

const LINODE_FAULTS: &[(Fault, &str)] = &[
    (Fault::Status(429), "429"),
    (Fault::Status(500), "500"),
    (Fault::Status(503), "503"),
    (Fault::Busy, "400 Linode busy"),
    (Fault::Html(502), "502 as an HTML page"),
    (Fault::Cut, "connection cut"),
    (Fault::LoseReply, "carried out, reply lost"),
    (Fault::StatusAfterCommit(504), "carried out, answered 504"),
    (Fault::Delay(Duration::from_secs(REQUEST_TIMEOUT_SECONDS - 2)), "slow answer"),
];

pub fn trouble_linode(cloud: &Simulator, seed: u64) {
    cloud.set_latency(Duration::from_millis(50));
    cloud.inject_random(seed, SHARE_OF_CALLS, LINODE_FAULTS.iter().map(|(fault, _)| *fault).collect());
}

pub fn count_linode_faults(cloud: &Simulator) -> Counts {
    let mut counts = Counts::default();
    for struck in cloud.calls().iter().filter_map(|call| call.fault) {
        LINODE_FAULTS.iter().filter(|(fault, _)| *fault == struck).for_each(|(_, name)| counts.add(*name));
    }
    counts
}

#[derive(Clone, Copy)]
enum Mishap {
    Kill,
    Terminate,
    Freeze,
    CutKubernetes,
    CutLinode,
}

const MISHAPS: &[(Mishap, &str)] = &[
    (Mishap::Kill, "killed"),
    (Mishap::Terminate, "terminated"),
    (Mishap::Freeze, "frozen"),
    (Mishap::CutKubernetes, "cut off from Kubernetes"),
    (Mishap::CutLinode, "cut off from Linode"),
];

/// Strikes one replica at a time until `end`, and leaves the fleet whole. Also tells of replicas that ended badly.
pub async fn trouble_replicas(
    world: &World,
    launch: &Launch,
    mut random: StdRng,
    end: Instant,
) -> Result<(Counts, Vec<String>)> {
    let (mut counts, mut deaths, mut fleet) = (Counts::default(), Vec::new(), world.replicas());
    let until_end =
        |milliseconds| Duration::from_millis(milliseconds).min(end.saturating_duration_since(Instant::now()));
    while Instant::now() < end {
        let (mishap, name) = *MISHAPS.choose(&mut random).context("there are no mishaps")?;
        // The first replica lives throughout, so that its memory tells of the whole run.
        let first_eligible = usize::from(matches!(mishap, Mishap::Kill | Mishap::Terminate));
        let position = random.random_range(first_eligible..REPLICAS);
        // Both shorter and longer than a Lease.
        let (victim, outage) = (fleet[position].clone(), sleep(until_end(random.random_range(500..9000))));
        counts.add(name);
        match mishap {
            Mishap::Kill => {
                victim.kill();
                outage.await;
                fleet[position] = world.launch(launch)?;
            }
            Mishap::Terminate => {
                victim.terminate();
                let status = victim.exited(PATIENCE).await?;
                deaths.extend((!status.success()).then(|| format!("{} answered SIGTERM with {status}", victim.name())));
                fleet[position] = world.launch(launch)?;
            }
            Mishap::Freeze => {
                victim.pause();
                outage.await;
                victim.resume();
            }
            Mishap::CutKubernetes | Mishap::CutLinode => {
                let links = victim.links()?;
                let link = if matches!(mishap, Mishap::CutLinode) { &links.linode } else { &links.kubernetes };
                link.cut();
                outage.await;
                link.restore();
            }
        }
        sleep(until_end(random.random_range(2000..8000))).await;
        for replica in &mut fleet {
            if let Some(status) = replica.exit_status() {
                deaths.push(format!("{} ended by itself with {status}", replica.name()));
                *replica = world.launch(launch)?;
            }
        }
    }
    Ok((counts, deaths))
}

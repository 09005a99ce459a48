//! One cluster under a growing fleet, with the rate limits out of the way: replicas add no Linode budget.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::report::Bound::{AtLeast, AtMost};
use super::report::{Findings, ratio};
use super::rig::{RECONCILES, Rig, Served};
use super::{Options, rising};
use crate::Replica;
use crate::simulator::RateLimits;

/// Five replicas have to reach 3.5 times the throughput of one.
const LEAST_EFFICIENCY: f64 = 0.7;
const WARM_UP: Duration = Duration::from_secs(2);

pub async fn run(options: &Options, findings: &mut Findings) -> Result<()> {
    let rig = Rig::open(options).await?;
    rig.world.cloud.set_rate_limits(Some(RateLimits::generous()));
    let sizes = rising(&options.fleet_sizes);
    rig.start(*sizes.first().context("--fleet-sizes is empty")?, Rig::launch())?;
    let (_, services) = rig.populate().await?;

    let mut rates = Vec::new();
    for size in sizes {
        let fresh = rig.start(size - rig.world.replicas().len(), Rig::launch())?;
        for replica in &fresh {
            rig.world.eventually("a new replica serves", async || replica.metrics().await).await?;
        }
        rig.world.await_spread().await?;
        // A new owner may read what it needs on an object's first edit.
        rig.edit_each(&services, 1).await?;
        measure_shares(&rig, &services, findings).await?;
        let rate = measure_throughput(&rig, &services).await?;
        findings.note(&format!("replicas_{size}_edits_per_s_under_quota"), rate);
        rates.push((size, rate));
    }
    if let [(few, slow), .., (many, fast)] = rates[..] {
        let bound = ratio(many, few).map(|growth| AtLeast(LEAST_EFFICIENCY * growth));
        findings.claim(&format!("speed_up_from_{few}_to_{many}_replicas"), ratio(fast, slow), bound);
    }
    Ok(())
}

/// Each replica's reconciles and CPU seconds so far.
async fn work_done(fleet: &[Replica]) -> Result<[Vec<Option<f64>>; 2]> {
    let (mut reconciles, mut cpu) = (Vec::new(), Vec::new());
    for replica in fleet {
        cpu.push(replica.cpu_time().map(|time| time.as_secs_f64()));
        reconciles.push(replica.metrics().await?.sum(RECONCILES, &[]));
    }
    Ok([reconciles, cpu])
}

async fn measure_shares(rig: &Rig<'_>, services: &[Served], findings: &mut Findings) -> Result<()> {
    let fleet = rig.world.replicas();
    let before = work_done(&fleet).await?;
    let began = Instant::now();
    rig.edit_each(services, rig.options.edits).await?;
    // What the machine allows. A rate under quota that comes near it no longer measures the replicas.
    let rate = ratio(services.len() * rig.options.edits, began.elapsed());
    findings.note(&format!("replicas_{}_edits_per_s_without_quota", fleet.len()), rate);
    let after = work_done(&fleet).await?;
    for (what, (before, after)) in ["reconcile", "cpu"].into_iter().zip(before.iter().zip(after)) {
        let done: Vec<f64> =
            before.iter().zip(after).filter_map(|(before, after)| Some(after? - before.unwrap_or(0.0))).collect();
        let share = ratio(done.iter().copied().reduce(f64::max), done.iter().sum::<f64>());
        let size = fleet.len();
        findings.claim(
            &format!("replicas_{size}_busiest_{what}_share"),
            share,
            (size > 1).then(|| AtMost(1.5 / size as f64)),
        );
    }
    Ok(())
}

async fn measure_throughput(rig: &Rig<'_>, services: &[Served]) -> Result<f64> {
    let (fleet, start) = (rig.world.replicas(), Instant::now() + WARM_UP);
    let end = start + rig.options.measure;
    let quota = f64::from(rig.options.cpu_quota) / 100.0;
    let (landed, ()) = tokio::try_join!(rig.edit_for(services, start..end), hold_to_quota(&fleet, quota, end))?;
    Ok(landed as f64 / rig.options.measure.as_secs_f64())
}

/// Stops each replica while it is ahead of its quota, as the kernel does for a container, but without privileges.
async fn hold_to_quota(fleet: &[Replica], quota: f64, end: Instant) -> Result<()> {
    let used = |replica: &Replica| replica.cpu_time().context("a CPU quota needs Linux and living replicas");
    let (began, baselines) = (Instant::now(), fleet.iter().map(used).collect::<Result<Vec<_>>>()?);
    let mut paused = vec![false; fleet.len()];
    while Instant::now() < end {
        for ((replica, baseline), paused) in fleet.iter().zip(&baselines).zip(&mut paused) {
            let ahead = used(replica)?.saturating_sub(*baseline) > began.elapsed().mul_f64(quota);
            match (std::mem::replace(paused, ahead), ahead) {
                (false, true) => replica.pause(),
                (true, false) => replica.resume(),
                _ => {}
            }
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    fleet.iter().for_each(|replica| replica.resume());
    Ok(())
}

//! What the fleet holds while the cluster has its starting size.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::World;
use crate::audit::{Kind, Violation};
use crate::world::PATIENCE;

pub struct Footprint {
    /// By kind. Empty for a controller without that metric.
    actors: BTreeMap<String, f64>,
    /// Of the first replica, the one that is never ended.
    memory_mib: Option<f64>,
}

impl Footprint {
    pub async fn measure(world: &World) -> Result<Self> {
        world.await_spread().await?;
        world.await_quiet(Duration::from_secs(2)).await?;
        let mut actors = BTreeMap::new();
        for replica in world.living_replicas() {
            for (kind, count) in replica.metrics().await?.by_label("linode_ccm_actors", "kind") {
                *actors.entry(kind.to_owned()).or_default() += count;
            }
        }
        Ok(Self { actors, memory_mib: world.replicas().first().and_then(|replica| replica.memory_mib()) })
    }

    /// An actor may outlive its object for a while, to check that no late write brings something back.
    pub async fn await_return(world: &World, baseline: &Self) -> Result<Self> {
        let began = Instant::now();
        loop {
            let now = Self::measure(world).await?;
            if now.excess_over(baseline).is_empty() || began.elapsed() > PATIENCE {
                return Ok(now);
            }
        }
    }

    pub fn excess_over(&self, baseline: &Self) -> Vec<Violation> {
        let actors = self.actors.iter().filter_map(|(kind, now)| {
            let then = baseline.actors.get(kind).unwrap_or(&0.0);
            (now > then).then(|| format!("{now} {kind} actors run where {then} did"))
        });
        // An allocator keeps some of what a busy spell made it ask for.
        let memory = self.memory_mib.zip(baseline.memory_mib).filter(|(now, then)| *now > then * 1.25 + 5.0);
        let memory = memory.map(|(now, then)| format!("a replica holds {now:.1} MiB where it held {then:.1}"));
        actors.chain(memory).map(|text| Kind::Leaked.of(text)).collect()
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let actors: Vec<_> = self.actors.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        write!(f, "actors {}", if actors.is_empty() { "unknown".to_owned() } else { actors.join(", ") })?;
        self.memory_mib.iter().try_for_each(|memory| write!(f, "; {memory:.1} MiB in replica-1"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_footprint_may_not_outgrow_its_baseline() {
        let footprint = |kind: &str, actors, memory_mib| Footprint {
            actors: BTreeMap::from([(kind.to_owned(), actors)]),
            memory_mib: Some(memory_mib),
        };
        let excesses = |now: Footprint| now.excess_over(&footprint("node", 8.0, 20.0)).len();
        assert_eq!(excesses(footprint("node", 8.0, 24.0)), 0);
        assert_eq!(excesses(footprint("node", 9.0, 20.0)), 1);
        assert_eq!(excesses(footprint("route", 1.0, 20.0)), 1);
        assert_eq!(excesses(footprint("node", 8.0, 40.0)), 1);
    }
}

//! A model of the Go CCM's leader election, which contends for the leader Lease.

use std::time::Duration;

use plan::lease::{Outcome, Term, Versioned};
use rand::Rng;

use crate::{
    api::{Identity, LeaderLease},
    process::LINODE_TIMEOUT,
    world::{Clock, Millis, TIMINGS, World},
};

pub struct GoCcm {
    id: u32,
    clock: Clock,
    /// The holder and the renewal in whole seconds, as it compares them, and since when they have been so.
    observed: Option<((Identity, Millis), Duration)>,
    /// When it exits unless it renews. `None` for a standby.
    exits: Option<Millis>,
}

impl GoCcm {
    pub fn leads(&self, now: Millis) -> bool {
        self.exits.is_some_and(|exits| now < exits)
    }
}

impl World {
    /// Replaces the one that runs.
    pub fn start_go(&mut self) {
        self.log(format_args!("a Go CCM starts"));
        let id = self.rng.random();
        self.go = Some(GoCcm { id, clock: Clock::random(&mut self.rng), observed: None, exits: None });
        self.go_round(id);
    }

    fn go_round(&mut self, id: u32) {
        let (now, fate) = (self.now, self.fate(0));
        let Some(go) = self.go.as_mut().filter(|go| go.id == id) else { return };
        if go.exits.is_some_and(|exits| now >= exits) {
            return self.start_go();
        }
        let leads = go.leads(now);
        if leads {
            self.go_writes_land = now + LINODE_TIMEOUT;
        }
        let next = fate.ends + if leads { 2000 } else { self.rng.random_range(2000..4400) };
        self.at(next, move |world| world.go_round(id));

        let (Some(lands), Some(go)) = (fate.lands, self.go.as_mut()) else { return };
        let (local, mut term) = (go.clock.read(now), Term(0));
        if let Some(Versioned { value: lease, .. }) = &self.api.leader {
            let record = (lease.holder, lease.renewed / 1000);
            let since = go.observed.filter(|(known, _)| *known == record).map_or(local, |(_, since)| since);
            go.observed = Some((record, since));
            let is_own = lease.holder == Identity::Go(id);
            if !is_own && local < since + lease.duration {
                return;
            }
            term = Term(lease.term.0 + i32::from(!is_own));
        }
        let over = self.api.leader.as_ref().map(|lease| lease.version.clone());
        let lease = LeaderLease { holder: Identity::Go(id), term, duration: TIMINGS.lease_duration, renewed: now };
        // It rests for a retry period, then tries until the renew deadline.
        let exits = go.clock.reaches(local + TIMINGS.retry_period + TIMINGS.renew_deadline);
        self.at(lands, move |world| {
            let written = world.api.write_leader(&over, lease) == Outcome::Written;
            if let Some(go) = world.go.as_mut().filter(|go| go.id == id && written && fate.answered) {
                go.exits = Some(exits);
                world.log(format_args!("the Go CCM leads"));
                (0..world.processes.len()).for_each(|pid| world.check_permits(pid));
            }
        });
    }
}

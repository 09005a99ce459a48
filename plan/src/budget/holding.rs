//! What becomes of an allowance when shards change hands in the middle of a window.
//!
//! A shard takes along what is left of its part. If each came with the whole, the allowances would add up to more than
//! the window has, and the counter would not show it in time: a replica can hold hundreds of turns that it has yet to use.

use std::time::Duration;

#[derive(Debug, Default)]
pub(super) struct Holding {
    /// The share for which `carried` is known.
    known: f64,
    /// Calls of this window that others made for shards held now, less those made here for shards that went.
    carried: f64,
    gain: Option<Gain>,
}

/// Shards that came since the last reply.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gain {
    pub share: f64,
    pub at: Duration,
}

impl Holding {
    /// Calls that others made for shards that came, on balance.
    pub fn brought(&self) -> f64 {
        self.carried.max(0.0)
    }

    /// Calls that this replica made for shards that went, on balance.
    pub fn shed(&self) -> f64 {
        (-self.carried).max(0.0)
    }

    pub fn gain(&self) -> Option<Gain> {
        self.gain
    }

    pub fn begin_window(&mut self) {
        self.carried = 0.0;
    }

    /// `own` is the calls that this replica has made in the window.
    pub fn change(&mut self, share: f64, own: u32, now: Duration) {
        if share < self.known {
            self.carried -= (f64::from(own) + self.carried) * (1.0 - share / self.known);
            self.known = share;
        }
        let gained = share - self.known;
        let at = self.gain.filter(|gain| gained <= gain.share).map_or(now, |gain| gain.at);
        self.gain = (gained > 0.0).then_some(Gain { share: gained, at });
    }

    /// Takes the new shards to have spent like the average of those held elsewhere, unless they came before the window
    /// can have begun. `used` is by all clients.
    pub fn settle(&mut self, earliest_start: Duration, used: u32, own: u32) {
        let Some(gain) = self.gain.take() else { return };
        if gain.at >= earliest_start {
            let elsewhere = (f64::from(used) - f64::from(own) - self.carried).max(0.0);
            self.carried += elsewhere * gain.share / (1.0 - self.known).max(gain.share);
        }
        self.known += gain.share;
    }
}

//! How fast other clients of the account are expected to spend.
//!
//! One count does not tell a neighbour from a peer, nor a steady pace from a burst. So whatever this replica did not
//! spend raises a suspicion, under which all busy replicas hold back. A trial then watches the counter while they do.
//! Amounts are parts of the limit, and times are parts of a window.

/// Others are expected to spend so many times what they did, but no more than `MOST_EXPECTED`.
const CAUTION: f64 = 1.2;
const MOST_EXPECTED: f64 = 0.6;
/// From then on, what a replica finds used at its first call is taken for a pace.
const TELLING_AT_FIRST: f64 = 0.1;
/// From then on, or once `CROWDED` is used, a window's count is taken for a pace in the next.
const TELLING_AT_LAST: f64 = 0.5;
const CROWDED: f64 = 0.85;
/// A trial lasts at least this long, and long enough for the limit to allow `TRIAL_CALLS`.
const TRIAL: f64 = 0.05;
const TRIAL_CALLS: f64 = 20.0;
/// Only a pace below this clears the suspicion, since a neighbour's own can falter for a moment.
const STILL: f64 = 0.12;

/// What one reply shows of its window.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub elapsed: f64,
    pub used: f64,
    /// By this replica.
    pub own: f64,
}

#[derive(Debug, Default)]
pub(super) struct Others {
    suspected: f64,
    /// The suspicion with which the next window begins.
    next: Option<f64>,
    /// As much of the suspicion as the last trial bore out.
    confirmed: f64,
    trial_began: Option<Reading>,
}

impl Others {
    pub fn in_next_window(&self) -> Self {
        Self { suspected: self.next.unwrap_or(self.suspected), ..Self::default() }
    }

    /// For a whole window.
    pub fn expected(&self) -> f64 {
        (self.suspected * CAUTION).min(MOST_EXPECTED)
    }

    /// Whether a trial waits for the reading that ends it.
    pub fn await_reading(&self, elapsed: f64, limit: u32) -> bool {
        self.trial_began.is_some_and(|began| is_over(began, elapsed, limit))
    }

    pub fn see(&mut self, reading: Reading, limit: u32) {
        let count = reading.by_others();
        let pace = count / reading.elapsed.max(TELLING_AT_FIRST);
        if self.next.is_none() && reading.elapsed >= TELLING_AT_FIRST {
            self.suspected = self.suspected.max(pace);
        }
        // A window that is used up counts no further.
        if reading.used < 1.0 || self.next.is_none() {
            self.go_on_with_trial(reading, limit);
            let is_telling = reading.elapsed >= TELLING_AT_LAST || reading.used >= CROWDED;
            self.next = Some(self.confirmed.max(if is_telling { pace } else { count }));
        }
    }

    fn go_on_with_trial(&mut self, reading: Reading, limit: u32) {
        let began = *self.trial_began.get_or_insert(reading);
        if is_over(began, reading.elapsed, limit) {
            let found = (reading.by_others() - began.by_others()).max(0.0) / (reading.elapsed - began.elapsed);
            if found < STILL {
                self.suspected = self.suspected.min(found);
            }
            self.confirmed = self.suspected.min(found);
            self.trial_began = Some(reading);
        } else if reading.own > began.own {
            self.trial_began = Some(reading);
        }
    }
}

impl Reading {
    fn by_others(self) -> f64 {
        (self.used - self.own).max(0.0)
    }
}

fn is_over(began: Reading, elapsed: f64, limit: u32) -> bool {
    elapsed - began.elapsed >= TRIAL.max(TRIAL_CALLS / f64::from(limit))
}

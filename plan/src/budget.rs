//! How much of one Linode rate limit this replica may spend, and when.
//!
//! Times are durations since any fixed moment. `share` is the part of the shards that the replica holds.

mod cap;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

use linode::{Operation, RateClass, RateReport};

pub use self::cap::Cap;

/// The most urgent comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Priority {
    /// Joining Nodes and their routes.
    Join,
    Edit,
    /// Backends that follow Nodes.
    FanOut,
    Background,
}

impl Priority {
    /// The part of the limit, and of the allowance, that it leaves to more urgent work. A place at the head of the
    /// line is worth nothing once the window is used up.
    fn reserve(self) -> f64 {
        match self {
            Self::Join | Self::Edit => 0.0,
            Self::FanOut => 0.1,
            Self::Background => 0.2,
        }
    }
}

/// The part of an allowance that is open at the start of a window. The rest opens in steps, so that a busy replica
/// keeps seeing what others spend.
const OPEN_AT_ONCE: f64 = 0.85;
const OPEN_PER_STEP: f64 = 0.03;
const STEPS: f64 = 5.0;
/// Nobody takes the last of a window, since calls of others may be on their way.
const LAST: f64 = 0.01;
/// A listing costs the same however few shards it serves. So until `PLENTY` of a window is used or held back, all but
/// background work may spend as if the replica held this share.
const LEAST_SHARE: f64 = 0.25;
const PLENTY: f64 = 0.5;
/// Others are expected to spend so many times what they did, plus `COURTESY`, but no more than `MOST_EXPECTED`.
const CAUTION: f64 = 1.2;
const COURTESY: f64 = 0.02;
const MOST_EXPECTED: f64 = 0.6;
/// Earlier in a window, a count says too little about a pace.
const TELLING: f64 = 0.1;
/// Only a call brings news. So once others are expected to have made this many calls unseen, for each whole share, a
/// replica goes and looks. Under a small limit it does so after that part of it.
const MOST_UNSEEN: f64 = 8.0;
const MOST_UNSEEN_PART: f64 = 0.12;
/// For this part of its allowance, urgent work holds nothing back for others.
const UNDISPUTED: f64 = 0.1;
/// After so long without a reply, only a few calls go ahead, until one reports or `SCOUTING` has passed.
const STALE: Duration = Duration::from_secs(5);
const FEWEST_SCOUTS: f64 = 2.0;
const MOST_SCOUTS: f64 = 8.0;
const SCOUTING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
struct Seen {
    remaining: u32,
    reset: u64,
    ends: Duration,
}

#[derive(Debug)]
struct Window {
    began: Duration,
    ends: Duration,
    /// `None` until a reply has named it.
    seen: Option<Seen>,
    spent: u32,
    /// The part of the limit that others are on course to spend in it.
    others: Option<f64>,
}

#[derive(Debug)]
pub struct Bucket {
    limit: u32,
    length: Duration,
    window: Option<Window>,
    /// Linode may count each operation apart, so each must also have room by its own last report.
    operations: BTreeMap<Operation, Seen>,
    /// The part of the limit that others spent before this replica began on the current window.
    others: f64,
    outstanding: u32,
    paused_until: Duration,
    last_report: Option<Duration>,
    scouting_since: Option<Duration>,
}

impl Bucket {
    pub fn new(class: RateClass) -> Self {
        let (limit, length) = class.published();
        Self {
            limit,
            length,
            window: None,
            operations: BTreeMap::new(),
            others: 0.0,
            outstanding: 0,
            paused_until: Duration::ZERO,
            last_report: None,
            scouting_since: None,
        }
    }

    pub fn limit(&self) -> u32 {
        self.limit
    }

    pub fn remaining(&self, now: Duration) -> u32 {
        self.open_window(now).and_then(|window| window.seen).map_or(self.limit, |seen| seen.remaining)
    }

    /// The calls a second that the whole limit comes to.
    pub fn rate(&self) -> f64 {
        f64::from(self.limit) / self.length.as_secs_f64().max(1.0)
    }

    /// The time between calls that this replica's allowance can keep up until the window ends.
    pub fn pace(&self, share: f64, now: Duration) -> Duration {
        let (spent, left) = self.open_window(now).map_or((0, self.length), |it| (it.spent, it.ends - now));
        let to_open = self.expected(left) * share;
        left.div_f64((self.allowance(Priority::Join, share, now) + to_open - f64::from(spent)).max(1.0))
    }

    /// Takes one call if it may go now. [`Self::finish`] or [`Self::refund`] must follow.
    pub fn take(&mut self, operation: Operation, priority: Priority, share: f64, now: Duration) -> bool {
        if self.open_window(now).is_none() {
            self.roll(now, now + self.length);
        }
        let stale = self.last_report.is_none_or(|at| now > at + STALE);
        let scouting = stale && now < *self.scouting_since.get_or_insert(now) + SCOUTING;
        let scouts = self.part(LAST).clamp(FEWEST_SCOUTS, MOST_SCOUTS);
        if now < self.paused_until || (scouting && f64::from(self.outstanding) >= scouts) {
            return false;
        }

        let own = self.operations.get(&operation).filter(|seen| now < seen.ends);
        let remaining = self.remaining(now).min(own.map_or(u32::MAX, |seen| seen.remaining));
        let room = self.room(remaining, share.max(0.125)) - self.part(priority.reserve().max(LAST));
        let (allowance, held_back) = (self.allowance(priority, share, now), self.held_back(share, now));
        let Some(window) = &mut self.window else { return false };
        let next = f64::from(window.spent + 1);
        let is_undisputed = priority <= Priority::Edit && next <= (allowance * UNDISPUTED).max(1.0);
        if next > allowance || room < 1.0 + if is_undisputed { 0.0 } else { held_back } {
            return false;
        }
        window.spent += 1;
        self.outstanding += 1;
        true
    }

    /// The call was not made after all.
    pub fn refund(&mut self) {
        self.outstanding = self.outstanding.saturating_sub(1);
        if let Some(window) = &mut self.window {
            window.spent = window.spent.saturating_sub(1);
        }
    }

    pub fn pause(&mut self, until: Duration) {
        self.paused_until = self.paused_until.max(until);
    }

    /// What is learnt from a report does not depend on the share.
    pub fn finish(&mut self, operation: Operation, report: Option<RateReport>, _share: f64, now: Duration) {
        if let Some(report) = report.filter(|report| report.limit > 0 && !report.reset_in.is_zero()) {
            self.learn(operation, report, now);
        }
        self.outstanding = self.outstanding.saturating_sub(1);
    }

    fn learn(&mut self, operation: Operation, report: RateReport, now: Duration) {
        let seen = Seen { remaining: report.remaining, reset: report.reset, ends: now + report.reset_in };
        // A first report may come at any point of its window, whose length is then the published one for all we know.
        let longest = self.length.max(report.reset_in);
        self.length = if self.last_report.is_none() { report.reset_in } else { longest };
        (self.limit, self.last_report, self.scouting_since) = (report.limit, Some(now), None);
        self.operations.entry(operation).and_modify(|known| known.merge(seen)).or_insert(seen);
        if self.open_window(now).is_none_or(|window| window.seen.is_some_and(|known| seen.is_later_than(known))) {
            self.roll(now, seen.ends);
        }
        let Some(window) = &mut self.window else { return };
        let is_first = window.seen.is_none();
        let known = window.seen.get_or_insert(seen);
        known.merge(seen);
        (window.began, window.ends) = (known.ends.saturating_sub(self.length), known.ends);

        let answered = window.spent.saturating_sub(self.outstanding.saturating_sub(1));
        let by_others = self.limit.saturating_sub(known.remaining).saturating_sub(answered);
        let elapsed = 1.0 - known.ends.saturating_sub(now).div_duration_f64(longest);
        // A window that is used up counts no further, so it says only that others wanted at least this much.
        let others = f64::from(by_others) / f64::from(self.limit) / if elapsed < TELLING { 1.0 } else { elapsed };
        window.others = Some(others.max(window.others.filter(|_| known.remaining == 0).unwrap_or(0.0)));
        if is_first && elapsed >= TELLING {
            self.others = self.others.max(others);
        }
    }

    fn open_window(&self, now: Duration) -> Option<&Window> {
        self.window.as_ref().filter(|window| now < window.ends)
    }

    fn roll(&mut self, now: Duration, ends: Duration) {
        let last = self.window.take().filter(|last| now < last.ends + self.length);
        self.others = last.map_or(0.0, |last| last.others.unwrap_or(self.others));
        self.window = Some(Window { began: now, ends, seen: None, spent: self.outstanding, others: None });
    }

    /// So many calls, rounded down.
    fn part(&self, of_limit: f64) -> f64 {
        (f64::from(self.limit) * of_limit).floor()
    }

    /// What is left of `remaining` if peers have as much in flight, for their share, as we have.
    fn room(&self, remaining: u32, share: f64) -> f64 {
        f64::from(remaining) - f64::from(self.outstanding) / share
    }

    /// The calls that others are expected to make in so much time.
    fn expected(&self, span: Duration) -> f64 {
        self.part((self.others * CAUTION).min(MOST_EXPECTED)) * span.div_duration_f64(self.length).min(1.0)
    }

    /// What others are expected to spend between the last report and the end of the window.
    ///
    /// The counter does not tell a peer from another client of the account, so both count. That costs the fleet no
    /// calls: what nobody has spent comes free as the window goes by, and is at most put off.
    fn held_back(&self, share: f64, now: Duration) -> f64 {
        let Some(window) = self.open_window(now).filter(|_| self.others > 0.0) else { return 0.0 };
        let unseen = self.expected(now.saturating_sub(self.last_report.unwrap_or(now).max(window.began)));
        let unseen = unseen.min(MOST_UNSEEN / share.max(0.125)).min(self.part(MOST_UNSEEN_PART));
        self.expected(window.ends - now) + unseen + self.part(COURTESY)
    }

    fn allowance(&self, priority: Priority, share: f64, now: Duration) -> f64 {
        let is_plentiful = self.room(self.remaining(now), share) - self.held_back(share, now) > self.part(PLENTY);
        let share = if is_plentiful && priority != Priority::Background { share.max(LEAST_SHARE) } else { share };
        let elapsed = self.open_window(now).map_or(Duration::ZERO, |window| now.saturating_sub(window.began));
        let steps = (elapsed.div_duration_f64(self.length) * STEPS).floor().min(STEPS - 1.0);
        let left = self.open_window(now).map_or(self.length, |window| window.ends - now);
        // Replies can overtake the calls of peers, so the counter alone would let one replica take their part too.
        let open = (f64::from(self.limit) * (OPEN_AT_ONCE + OPEN_PER_STEP * steps))
            .min(f64::from(self.limit) - self.expected(left));
        (open * share * (1.0 - priority.reserve())).max(1.0)
    }
}

impl Seen {
    /// `reset` is rounded, so it can differ by one within a window.
    fn is_later_than(self, other: Self) -> bool {
        self.reset > other.reset.saturating_add(1)
    }

    /// Replies overtake each other, so within a window the lowest count is the latest.
    fn merge(&mut self, news: Self) {
        if news.is_later_than(*self) {
            *self = news;
        } else if !self.is_later_than(news) {
            self.remaining = self.remaining.min(news.remaining);
        }
    }
}

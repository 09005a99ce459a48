//! How much of one Linode rate limit this replica may spend, and when.
//!
//! Times are durations since any fixed moment. `share` is the part of the shards that the replica holds.

mod cap;
mod holding;
mod others;
mod restraint;
#[cfg(test)]
mod scene;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

use linode::{Operation, RateClass, RateReport};

pub use self::cap::Cap;
use self::{
    holding::Holding,
    others::{Others, Reading},
    restraint::{Claim, Restraint, most_looks},
};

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
    /// How many different reserves there are.
    pub const LEVELS: usize = 3;

    /// Work of one level runs out of budget at the same moment, so it may wait in one line.
    pub fn level(self) -> usize {
        match self {
            Self::Join | Self::Edit => 0,
            Self::FanOut => 1,
            Self::Background => 2,
        }
    }

    fn is_urgent(self) -> bool {
        self <= Self::Edit
    }

    /// The part of the limit, and of the allowance, that it leaves to more urgent work. A place at the head of the
    /// line is worth nothing once the window is used up.
    fn reserve(self) -> f64 {
        [0.0, 0.1, 0.2][self.level()]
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
/// Once no more than this is left of a window, it is for the allowances of peers, which they can take at once.
const SCARCE: f64 = 0.1;
/// Others are left this part beyond what they are expected to spend.
const COURTESY: f64 = 0.02;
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
    restraint: Restraint,
}

#[derive(Debug)]
pub struct Bucket {
    class: RateClass,
    limit: u32,
    /// The headers tell only how much of a window is left, so this can be too short at first.
    length: Duration,
    window: Option<Window>,
    /// Linode may count each operation apart, so each must also have room by its own last report.
    operations: BTreeMap<Operation, Seen>,
    others: Others,
    holding: Holding,
    outstanding: u32,
    paused_until: Duration,
    last_report: Option<Duration>,
    scouting_since: Option<Duration>,
}

impl Bucket {
    pub fn new(class: RateClass) -> Self {
        let (limit, length) = class.published();
        Self {
            class,
            limit,
            length,
            window: None,
            operations: BTreeMap::new(),
            others: Others::default(),
            holding: Holding::default(),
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
        let (spent, left) = self.open_window(now).map_or((0.0, self.length), |it| (self.spent(), it.ends - now));
        left.div_f64((self.allowance(Priority::Join, share, now) - spent).max(1.0))
    }

    /// Takes one call if it may go now. [`Self::finish`], [`Self::fail`] or [`Self::refund`] must follow.
    pub fn take(&mut self, operation: Operation, priority: Priority, share: f64, now: Duration) -> bool {
        if self.open_window(now).is_none() {
            self.roll(now, now + self.length);
        }
        if self.awaits_scouts(now) || now < self.paused_until {
            return false;
        }
        let own = self.operations.get(&operation).filter(|seen| now < seen.ends);
        let remaining = self.remaining(now).min(own.map_or(u32::MAX, |seen| seen.remaining));
        let room = self.room(remaining, share.max(0.125)) - self.part(priority.reserve().max(LAST));
        let allowance = self.allowance(priority, share, now);
        let next = self.spent() + 1.0;
        if room < 1.0 || next > allowance - self.in_doubt(now) {
            return false;
        }

        let held_back = self.held_back(now);
        // Replies can overtake the calls of peers, so the counter alone would let one replica take their part too.
        let is_held =
            room - held_back < 1.0 || next > allowance * (1.0 - held_back / f64::from(self.limit)) / OPEN_AT_ONCE;
        let looks = self.wants_news(now).then(|| most_looks(self.limit, share, self.elapsed(now)));
        let claim = Claim { priority, allowance: allowance + self.holding.shed(), is_held, looks };
        let Some(window) = &mut self.window else { return false };
        let may_go = window.restraint.admit(claim);
        window.spent += u32::from(may_go);
        self.outstanding += u32::from(may_go);
        may_go
    }

    /// Tells of the share that is really held, which may be 0, as soon as it changes.
    pub fn hold(&mut self, share: f64, now: Duration) {
        let made = self.open_window(now).map_or(0, |window| window.spent.saturating_sub(self.outstanding));
        self.holding.change(share, made, now);
    }

    /// The call was not made after all.
    pub fn refund(&mut self) {
        self.outstanding = self.outstanding.saturating_sub(1);
        if let Some(window) = &mut self.window {
            window.spent = window.spent.saturating_sub(1);
        }
    }

    /// The call failed without a report, so it counts but tells nothing.
    pub fn fail(&mut self) {
        self.outstanding = self.outstanding.saturating_sub(1);
    }

    pub fn pause(&mut self, until: Duration) {
        self.paused_until = self.paused_until.max(until);
    }

    /// What is learnt from a report does not depend on the share.
    pub fn finish(&mut self, operation: Operation, report: Option<RateReport>, _share: f64, now: Duration) {
        if let Some(report) = report.filter(|report| report.limit > 0 && !report.reset_in.is_zero()) {
            self.learn(operation, report, now);
        } else {
            self.holding.settle(now, 0, 0);
        }
        self.outstanding = self.outstanding.saturating_sub(1);
    }

    fn learn(&mut self, operation: Operation, report: RateReport, now: Duration) {
        let seen = Seen { remaining: report.remaining, reset: report.reset, ends: now + report.reset_in };
        self.length = if self.last_report.is_none() { report.reset_in } else { self.length.max(report.reset_in) };
        (self.limit, self.last_report, self.scouting_since) = (report.limit, Some(now), None);
        self.operations.entry(operation).and_modify(|known| known.merge(seen)).or_insert(seen);
        if self.open_window(now).is_none_or(|window| window.seen.is_some_and(|known| seen.is_later_than(known))) {
            self.roll(now, seen.ends);
        }
        let Some(window) = &mut self.window else { return };
        let known = window.seen.get_or_insert(seen);
        known.merge(seen);
        (window.began, window.ends) = (known.ends.saturating_sub(self.length), known.ends);

        let answered = window.spent.saturating_sub(self.outstanding.saturating_sub(1));
        let used = self.limit.saturating_sub(known.remaining);
        let earliest_start = now.saturating_sub(self.length.max(self.class.published().1));
        self.holding.settle(earliest_start, used, answered);
        let [used, own] = [used, answered].map(|calls| f64::from(calls) / f64::from(self.limit));
        self.others.see(Reading { elapsed: self.elapsed(now), used, own }, self.limit);
    }

    /// This replica's calls for the shards that it still holds.
    fn spent(&self) -> f64 {
        f64::from(self.window.as_ref().map_or(0, |window| window.spent)) - self.holding.shed()
    }

    /// The part of the window that has passed.
    fn elapsed(&self, now: Duration) -> f64 {
        self.open_window(now).map_or(0.0, |window| now.saturating_sub(window.began).div_duration_f64(self.length))
    }

    fn open_window(&self, now: Duration) -> Option<&Window> {
        self.window.as_ref().filter(|window| now < window.ends)
    }

    fn roll(&mut self, now: Duration, ends: Duration) {
        self.holding.begin_window();
        let last = self.window.take().filter(|last| now < last.ends + self.length);
        self.others = if last.is_some() { self.others.in_next_window() } else { Others::default() };
        self.window =
            Some(Window { began: now, ends, seen: None, spent: self.outstanding, restraint: Restraint::default() });
    }

    fn awaits_scouts(&mut self, now: Duration) -> bool {
        let stale = self.last_report.is_none_or(|at| now > at + STALE);
        let scouting = stale && now < *self.scouting_since.get_or_insert(now) + SCOUTING;
        scouting && f64::from(self.outstanding) >= self.part(LAST).clamp(FEWEST_SCOUTS, MOST_SCOUTS)
    }

    /// The part of the allowance that new shards may have spent already. A few scouts may go into it, and one more
    /// each second, since they can be slow.
    fn in_doubt(&self, now: Duration) -> f64 {
        let scouts = |since| FEWEST_SCOUTS + now.saturating_sub(since).div_duration_f64(SCOUTING).floor();
        let gain = self.holding.gain().filter(|gain| f64::from(self.outstanding) >= scouts(gain.at));
        gain.map_or(0.0, |gain| gain.share * f64::from(self.limit))
    }

    fn wants_news(&self, now: Duration) -> bool {
        self.outstanding == 0 && (self.lacks_news(now) || self.others.await_reading(self.elapsed(now), self.limit))
    }

    /// So many calls, rounded down.
    fn part(&self, of_limit: f64) -> f64 {
        (f64::from(self.limit) * of_limit).floor()
    }

    /// What is left of `remaining` if peers have as much in flight, for their share, as we have.
    fn room(&self, remaining: u32, share: f64) -> f64 {
        f64::from(remaining) - f64::from(self.outstanding) / share
    }

    /// The part of the window that had passed when the current step began.
    fn step_began(&self, now: Duration) -> f64 {
        (self.elapsed(now) * STEPS).floor().min(STEPS - 1.0) / STEPS
    }

    /// Whether this step has brought no report yet.
    fn lacks_news(&self, now: Duration) -> bool {
        self.reported(now) < self.step_began(now)
    }

    /// The part of the window that had passed at its last report.
    fn reported(&self, now: Duration) -> f64 {
        let began = self.open_window(now).map_or(now, |window| window.began);
        self.last_report.unwrap_or_default().saturating_sub(began).div_duration_f64(self.length)
    }

    /// What others are expected to spend in the rest of the window. It shrinks only at a step, so that between steps
    /// busy replicas stand still together, and then only once a report has shown what was spent.
    fn held_back(&self, now: Duration) -> f64 {
        let expected = self.others.expected();
        self.part(expected * (1.0 - self.step_began(now).min(self.reported(now))) + COURTESY.min(expected))
    }

    fn allowance(&self, priority: Priority, share: f64, now: Duration) -> f64 {
        let seen = self.open_window(now).and_then(|window| window.seen);
        let is_plentiful =
            seen.is_some_and(|seen| self.room(seen.remaining, share) - self.held_back(now) > self.part(PLENTY));
        let share = if is_plentiful && priority != Priority::Background { share.max(LEAST_SHARE) } else { share };
        let open = OPEN_AT_ONCE + OPEN_PER_STEP * STEPS * self.step_began(now);
        ((f64::from(self.limit) * share - self.brought(priority, now)) * open * (1.0 - priority.reserve())).max(1.0)
    }

    /// Nobody holds a turn for a list, so their counter is true, and urgent ones may go by it, one at a time. They
    /// must: a new owner lists what it takes over, whatever the old one has spent.
    fn brought(&self, priority: Priority, now: Duration) -> f64 {
        let goes_by_counter = self.class == RateClass::List && priority.is_urgent() && self.outstanding == 0;
        let is_waived = goes_by_counter && f64::from(self.remaining(now)) > self.part(SCARCE);
        if is_waived || self.open_window(now).is_none() { 0.0 } else { self.holding.brought() }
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

//! How much of one Linode rate limit this replica may spend, and when.
//!
//! Times are durations since any fixed moment. `share` is the part of the shards that the replica holds.

use std::{collections::BTreeMap, time::Duration};

use linode::{Operation, RateClass, RateReport};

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

/// The part of an allowance that is open at the start of a window. The rest opens in steps, so that a busy replica
/// keeps seeing what other clients spend.
const OPEN_AT_ONCE: f64 = 0.85;
const OPEN_PER_STEP: f64 = 0.03;
const STEPS: f64 = 5.0;
/// Background work leaves this much of the limit, and of the allowance, alone.
const RESERVE: f64 = 0.2;
/// Peers spend unevenly, so foreign spending below this part of the limit is taken for noise.
const NOISE: f64 = 0.1;
/// No neighbour is left more than this part.
const MOST_FOREIGN: f64 = 0.75;
/// After so long without a reply, only a few calls go ahead, until one reports or `SCOUTING` has passed.
const STALE: Duration = Duration::from_secs(5);
const SCOUTS: u32 = 8;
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
    /// The share at its start. If that changes, peers' spending cannot be told from a neighbour's.
    steady_share: Option<f64>,
    foreign: Option<f64>,
}

#[derive(Debug)]
pub struct Bucket {
    limit: u32,
    length: Duration,
    window: Option<Window>,
    /// Linode may count each operation apart, so each must also have room by its own last report.
    operations: BTreeMap<Operation, Seen>,
    /// The part of the limit that other clients are expected to spend.
    foreign: f64,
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
            foreign: 0.0,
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
        left.div_f64((self.allowance(share, now) - f64::from(spent)).max(1.0))
    }

    /// Takes one call if it may go now. [`Self::finish`] or [`Self::refund`] must follow.
    pub fn take(&mut self, operation: Operation, priority: Priority, share: f64, now: Duration) -> bool {
        if self.open_window(now).is_none() {
            self.roll(now, now + self.length, share);
        }
        let stale = self.last_report.is_none_or(|at| now > at + STALE);
        let scouting = stale && now < *self.scouting_since.get_or_insert(now) + SCOUTING;
        if now < self.paused_until || (scouting && self.outstanding >= SCOUTS) {
            return false;
        }

        let reserve = if priority == Priority::Background { RESERVE } else { 0.0 };
        let allowance = (self.allowance(share, now) * (1.0 - reserve)).max(1.0);
        let own = self.operations.get(&operation).filter(|seen| now < seen.ends);
        let remaining = self.remaining(now).min(own.map_or(u32::MAX, |seen| seen.remaining));
        // Peers are taken to have as much in flight, for their share, as we have.
        let in_flight = f64::from(self.outstanding) / share.max(0.125);
        let room = f64::from(remaining) - in_flight - (f64::from(self.limit) * reserve.max(0.01)).floor();
        let Some(window) = self.window.as_mut().filter(|it| room >= 1.0 && f64::from(it.spent + 1) <= allowance) else {
            return false;
        };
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

    pub fn finish(&mut self, operation: Operation, report: Option<RateReport>, share: f64, now: Duration) {
        if let Some(report) = report.filter(|report| report.limit > 0 && !report.reset_in.is_zero()) {
            self.learn(operation, report, share, now);
        }
        self.outstanding = self.outstanding.saturating_sub(1);
    }

    fn learn(&mut self, operation: Operation, report: RateReport, share: f64, now: Duration) {
        let seen = Seen { remaining: report.remaining, reset: report.reset, ends: now + report.reset_in };
        self.length = if self.last_report.is_none() { report.reset_in } else { self.length.max(report.reset_in) };
        (self.limit, self.last_report, self.scouting_since) = (report.limit, Some(now), None);
        self.operations.entry(operation).and_modify(|known| known.merge(seen)).or_insert(seen);
        if self.open_window(now).is_none_or(|window| window.seen.is_some_and(|known| seen.is_later_than(known))) {
            self.roll(now, seen.ends, share);
        }
        let Some(window) = &mut self.window else { return };
        let known = window.seen.get_or_insert(seen);
        known.merge(seen);
        (window.began, window.ends) = (known.ends.saturating_sub(self.length), known.ends);
        window.steady_share = window.steady_share.filter(|steady| (steady - share).abs() < 0.1 * share);

        // What was used, less what the fleet spent if peers did as we did, projected over the whole window.
        let elapsed = now.saturating_sub(window.began).div_duration_f64(self.length);
        if elapsed >= 0.15 && (known.remaining > 0 || window.foreign.is_none()) {
            let answered = window.spent.saturating_sub(self.outstanding.saturating_sub(1));
            let others = f64::from(self.limit.saturating_sub(known.remaining)) - f64::from(answered) / share;
            window.foreign = Some(others / f64::from(self.limit) / elapsed);
        }
    }

    fn open_window(&self, now: Duration) -> Option<&Window> {
        self.window.as_ref().filter(|window| now < window.ends)
    }

    fn roll(&mut self, now: Duration, ends: Duration, share: f64) {
        let last = self.window.take().filter(|last| now < last.ends + self.length);
        let measured = last.as_ref().and_then(|last| last.steady_share.and(last.foreign));
        self.foreign = match measured {
            Some(foreign) if foreign >= NOISE => foreign.min(MOST_FOREIGN),
            None if last.is_some() => self.foreign / 2.0,
            _ => 0.0,
        };
        let (spent, steady_share) = (self.outstanding, Some(share));
        self.window = Some(Window { began: now, ends, seen: None, spent, steady_share, foreign: None });
    }

    fn allowance(&self, share: f64, now: Duration) -> f64 {
        let elapsed = self.open_window(now).map_or(Duration::ZERO, |window| now.saturating_sub(window.began));
        let steps = (elapsed.div_duration_f64(self.length) * STEPS).floor().min(STEPS - 1.0);
        f64::from(self.limit) * (1.0 - self.foreign) * share * (OPEN_AT_ONCE + OPEN_PER_STEP * steps)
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

/// A plain token bucket, for the caps that an operator sets.
#[derive(Debug, Default)]
pub struct Cap {
    /// When the bucket will be full again.
    full_at: Duration,
}

impl Cap {
    /// Takes a token, or says how long until there is one.
    pub fn take(&mut self, per_second: f64, burst: f64, now: Duration) -> Result<(), Duration> {
        let time_for = |tokens: f64| Duration::from_secs_f64((tokens / per_second).clamp(0.0, 86_400.0));
        let wait = self.full_at.saturating_sub(now + time_for(burst.max(1.0) - 1.0));
        if !wait.is_zero() {
            return Err(wait);
        }
        self.full_at = self.full_at.max(now) + time_for(1.0);
        Ok(())
    }

    pub fn refund(&mut self, per_second: f64) {
        self.full_at = self.full_at.saturating_sub(Duration::from_secs_f64((1.0 / per_second).clamp(0.0, 86_400.0)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: u32 = 1600;

    /// Calls served and refused, for the fleet and for a steady neighbour, in each of six one-minute windows.
    fn run(shares: &[f64], priority: Priority, neighbour_per_tick: f64) -> Vec<[u32; 4]> {
        let operation = linode::profile().operation;
        let mut buckets: Vec<_> = shares.iter().map(|_| (Bucket::new(RateClass::Default), Vec::new())).collect();
        let (mut tally, mut owed) = (vec![[0; 4]; 6], 0.0);
        for tick in 0..3600_u64 {
            let (now, window) = (Duration::from_millis(tick * 100), tick / 600);
            let counts = &mut tally[window as usize];
            let mut call = |who: usize| {
                let used: u32 = counts.iter().sum();
                counts[who + usize::from(used >= LIMIT)] += 1;
                let reset = (window + 1) * 60;
                let reset_in = Duration::from_secs(reset) - now;
                RateReport { limit: LIMIT, remaining: LIMIT.saturating_sub(used + 1), reset, reset_in }
            };
            owed += neighbour_per_tick;
            while owed >= 1.0 {
                owed -= 1.0;
                call(2);
            }
            for ((bucket, replies), share) in buckets.iter_mut().zip(shares) {
                for report in replies.drain(..) {
                    let report: RateReport = report;
                    let reset_in = report.reset_in.saturating_sub(Duration::from_millis(100));
                    bucket.finish(operation, Some(RateReport { reset_in, ..report }), *share, now);
                }
                while replies.len() < 64 && bucket.take(operation, priority, *share, now) {
                    replies.push(call(0));
                }
            }
        }
        tally
    }

    #[test]
    fn a_busy_fleet_uses_nearly_all_of_the_limit_and_is_never_refused() {
        for shares in [&[1.0][..], &[0.33, 0.33, 0.34], &[0.2; 5]] {
            for [served, refused, ..] in run(shares, Priority::Edit, 0.0) {
                assert!(served >= LIMIT * 9 / 10 && refused == 0, "{shares:?}: {served} served, {refused} refused");
            }
        }
    }

    #[test]
    fn a_neighbour_that_spends_half_is_left_its_half() {
        for shares in [&[1.0][..], &[0.33, 0.33, 0.34]] {
            for counts in &run(shares, Priority::Edit, 800.0 / 600.0)[2..] {
                assert!(counts[0] >= 600 && counts[1] + counts[3] == 0, "{shares:?}: {counts:?}");
            }
        }
    }

    #[test]
    fn background_work_leaves_a_fifth() {
        assert!(run(&[0.5, 0.5], Priority::Background, 0.0).iter().all(|it| (1000..=1280).contains(&it[0])));
    }

    #[test]
    fn a_cap_lets_a_burst_through_and_then_keeps_its_rate() {
        let mut cap = Cap::default();
        let at = |millis| Duration::from_millis(millis);
        assert_eq!([0; 3].map(|_| cap.take(4.0, 2.0, at(0))), [Ok(()), Ok(()), Err(at(250))]);
        assert_eq!([0; 2].map(|_| cap.take(4.0, 2.0, at(250))), [Ok(()), Err(at(250))]);
    }
}

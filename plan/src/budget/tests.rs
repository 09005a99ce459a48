use super::*;

const TICK: Duration = Duration::from_millis(50);
const WINDOWS: usize = 10;

/// A fleet and a steady neighbour on one limit, whose windows open with their first call.
#[derive(Clone, Debug)]
struct Scene {
    class: RateClass,
    length: Duration,
    /// Each replica's share, and the part of the limit that it would like to spend in a window.
    fleet: Vec<(f64, f64)>,
    priority: Priority,
    /// The neighbour's part of the limit, and when it begins.
    neighbour: (f64, Duration),
    /// When the fleet gets further work, and how many calls that is.
    bursts: Vec<(Duration, f64)>,
    headers: bool,
}

/// One window's calls, as parts of the limit.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    fleet: f64,
    refused: f64,
    /// When the fleet made its last.
    last: Duration,
}

impl Scene {
    fn new(class: RateClass, shares: &[f64], priority: Priority) -> Self {
        let fleet = shares.iter().map(|share| (*share, 100.0)).collect();
        Self {
            class,
            length: class.published().1,
            fleet,
            priority,
            neighbour: (0.0, Duration::ZERO),
            bursts: Vec::new(),
            headers: true,
        }
    }

    fn run(&self) -> Vec<Tally> {
        let (operation, limit) = (linode::profile().operation, self.class.published().0);
        let mut replicas: Vec<_> = self.fleet.iter().map(|_| (Bucket::new(self.class), Vec::new(), 0.0)).collect();
        let (mut tallies, mut ends, mut used, mut neighbour_due) = (Vec::<Tally>::new(), Duration::ZERO, 0, 0.0);
        let per_tick = f64::from(limit) * TICK.div_duration_f64(self.length);
        for now in (3..).map(|tick| TICK * tick).take_while(|now| *now < self.length * (WINDOWS as u32 + 1)) {
            let mut call = |is_fleet: bool| {
                if now >= ends {
                    (ends, used) = (now + self.length, 0);
                    tallies.push(Tally::default());
                }
                used += 1;
                let tally = tallies.last_mut().unwrap();
                tally.fleet += f64::from(is_fleet) / f64::from(limit);
                tally.last = if is_fleet { now } else { tally.last };
                tally.refused += f64::from(used > limit) / f64::from(limit);
                // The headers are in whole seconds.
                let reset_in = Duration::from_secs((ends - now).as_secs_f64().ceil() as u64);
                let reset = ends.as_secs_f64().ceil() as u64;
                (now + TICK * 2, RateReport { limit, remaining: limit.saturating_sub(used), reset, reset_in })
            };
            neighbour_due += if now >= self.neighbour.1 { self.neighbour.0 * per_tick } else { 0.0 };
            while neighbour_due >= 1.0 {
                neighbour_due -= 1.0;
                call(false);
            }
            for ((bucket, replies, due), (share, wish)) in replicas.iter_mut().zip(&self.fleet) {
                for (_, report) in replies.extract_if(.., |(arrives, _)| *arrives <= now) {
                    bucket.finish(operation, self.headers.then_some(report), *share, now);
                }
                *due += if *due < 64.0 { wish * per_tick } else { 0.0 };
                *due += self.bursts.iter().filter(|(at, _)| *at == now).map(|(_, calls)| calls * share).sum::<f64>();
                while *due >= 1.0 && replies.len() < 64 && bucket.take(operation, self.priority, *share, now) {
                    *due -= 1.0;
                    replies.push(call(true));
                }
            }
        }
        tallies.truncate(WINDOWS);
        tallies
    }
}

const CLASSES: [RateClass; 2] = [RateClass::Default, RateClass::List];
const FLEETS: [&[f64]; 5] = [&[1.0], &[0.33, 0.33, 0.34], &[0.2; 5], &[0.64, 0.344, 0.016], &[0.0625; 16]];

#[test]
fn a_busy_fleet_uses_nearly_all_of_the_limit_and_is_never_refused() {
    for (class, shares) in CLASSES.into_iter().flat_map(|class| FLEETS.map(|shares| (class, shares))) {
        let tallies = Scene::new(class, shares, Priority::Edit).run();
        let least = if matches!(class, RateClass::List) || shares.len() > 5 { 0.8 } else { 0.9 };
        assert!(tallies.iter().all(|it| it.fleet >= least && it.refused == 0.0), "{class:?} {shares:?}: {tallies:?}");
    }
}

#[test]
fn peers_that_take_each_other_for_neighbours_still_use_most_of_a_small_limit() {
    let tallies = Scene::new(RateClass::CreateInstance, FLEETS[1], Priority::Edit).run();
    assert!(tallies.iter().all(|it| it.fleet >= 0.7 && it.refused == 0.0), "{tallies:?}");
}

#[test]
fn a_neighbour_that_spends_half_is_left_its_half_however_unevenly_replicas_work() {
    for seed in 0..300 {
        let pick = |salt: u64, among: usize| (crate::hash::mix(seed, salt) % among as u64) as usize;
        let mut scene = Scene::new(CLASSES[pick(0, 2)], FLEETS[pick(1, 4)], Priority::Edit);
        scene.length /= [1, 3][pick(2, 2)];
        scene.neighbour = (0.5, scene.length * pick(3, 10) as u32 / 10);
        for (salt, (share, wish)) in (4..).zip(&mut scene.fleet) {
            *wish = *share * [0.7, 1.0, 2.0, 5.0, 100.0][pick(salt, 5)];
        }
        let tallies = scene.run();
        assert!(tallies[2..].iter().all(|it| it.fleet >= 0.37), "{scene:?}: {tallies:?}");
        // One list is half a per cent of its limit, and a rare window loses one.
        let refused = tallies[2..].iter().map(|it| it.refused).sum::<f64>() / tallies[2..].len() as f64;
        assert!(refused < 0.01 * scene.neighbour.0, "{scene:?}: {tallies:?}");
    }
}

#[test]
fn a_fleet_that_gets_no_headers_keeps_to_the_published_limit() {
    for (class, shares) in CLASSES.into_iter().flat_map(|class| FLEETS.map(|shares| (class, shares))) {
        let tallies = Scene { headers: false, ..Scene::new(class, shares, Priority::Edit) }.run();
        assert!(tallies[0].fleet >= 0.9 && tallies.iter().all(|it| it.refused == 0.0), "{shares:?}: {tallies:?}");
    }
}

/// How long a fan-out of 1,000 calls takes in the window after one of `earlier` calls.
fn time_for_a_fan_out_after(earlier: f64, neighbour: f64) -> (Duration, f64) {
    let (first, second) = (Duration::from_secs(7), Duration::from_secs(80));
    let mut scene = Scene::new(RateClass::Default, FLEETS[1], Priority::FanOut);
    scene.fleet.iter_mut().for_each(|(_, wish)| *wish = 0.0);
    let tallies =
        Scene { bursts: vec![(first, earlier), (second, 1000.0)], neighbour: (neighbour, Duration::ZERO), ..scene }
            .run();
    (tallies.iter().map(|it| it.last).max().unwrap() - second, tallies[1..].iter().map(|it| it.refused).sum())
}

#[test]
fn a_burst_of_peers_holds_the_next_up_for_a_few_trials_at_most() {
    assert!(time_for_a_fan_out_after(200.0, 0.0).0 < Duration::from_secs(1));
    let (took, _) = time_for_a_fan_out_after(1000.0, 0.0);
    assert!(took < Duration::from_secs(11), "{took:?}");
}

#[test]
fn a_fleet_that_was_idle_finds_the_neighbour_with_its_first_calls() {
    let (took, refused) = time_for_a_fan_out_after(10.0, 0.5);
    assert!(took < Duration::from_secs(120) && refused == 0.0, "{took:?}, {refused}");
}

#[test]
fn a_greedy_neighbour_leaves_the_fleet_a_quarter() {
    let scene = Scene::new(RateClass::Default, FLEETS[1], Priority::Edit);
    let tallies = Scene { neighbour: (1.0, Duration::ZERO), ..scene }.run();
    assert!(tallies.iter().all(|it| it.fleet >= 0.24), "{tallies:?}");
}

#[test]
fn fan_out_leaves_a_tenth_and_background_work_a_fifth() {
    for (priority, most) in [(Priority::FanOut, 0.9), (Priority::Background, 0.8)] {
        let tallies = Scene::new(RateClass::Default, &[0.5, 0.5], priority).run();
        assert!(tallies.iter().all(|it| (most - 0.05..=most).contains(&it.fleet)), "{priority:?}: {tallies:?}");
    }
}

/// How many lists in a row a replica with one shard may make, after peers have made `used`.
fn lists_with_one_shard(priority: Priority, used: u32) -> usize {
    let (mut bucket, operation) = (Bucket::new(RateClass::List), linode::vpcs::list().page(1).operation);
    let (share, now) = (1.0 / 64.0, Duration::ZERO);
    let list = |remaining: &u32| {
        let report = RateReport { limit: 200, remaining: *remaining, reset: 60, reset_in: Duration::from_secs(60) };
        bucket
            .take(operation, priority, share, now)
            .then(|| bucket.finish(operation, Some(report), share, now))
            .is_some()
    };
    (0..200 - used).rev().take_while(list).count()
}

#[test]
fn a_replica_with_one_shard_can_list_a_large_account_while_lists_are_plentiful() {
    assert_eq!(lists_with_one_shard(Priority::Join, 20), 42);
    assert_eq!(lists_with_one_shard(Priority::Join, 90), 10);
    assert_eq!(lists_with_one_shard(Priority::Join, 120), 2);
    assert_eq!(lists_with_one_shard(Priority::Background, 20), 2);
}

#[test]
fn a_join_is_not_held_back_because_checks_have_spent_and_peers_look_like_a_neighbour() {
    let (mut bucket, operation) = (Bucket::new(RateClass::List), linode::vpcs::list().page(1).operation);
    let mut list = |priority, seconds: u64, remaining| {
        let (now, reset) = (Duration::from_secs(seconds), (seconds / 60 + 1) * 60);
        let report = RateReport { limit: 200, remaining, reset, reset_in: Duration::from_secs(reset) - now };
        bucket.take(operation, priority, 0.33, now).then(|| bucket.finish(operation, Some(report), 0.33, now)).is_some()
    };
    assert!(list(Priority::Background, 0, 199) && list(Priority::Background, 50, 40));
    assert!((188..200).rev().all(|remaining| list(Priority::Background, 60, remaining)));
    assert!(list(Priority::Background, 66, 100) && !list(Priority::Background, 67, 99));
    assert!((90..100).rev().all(|remaining| list(Priority::Join, 67, remaining)));
}

#[test]
fn a_cap_lets_a_burst_through_and_then_keeps_its_rate() {
    let mut cap = Cap::default();
    let at = |millis| Duration::from_millis(millis);
    assert_eq!([0; 3].map(|_| cap.take(4.0, 2.0, at(0))), [Ok(()), Ok(()), Err(at(250))]);
    assert_eq!([0; 2].map(|_| cap.take(4.0, 2.0, at(250))), [Ok(()), Err(at(250))]);
}

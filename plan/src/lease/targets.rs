//! Where each shard should be: rendezvous hashing with equal quotas, in which a holder keeps what fits its quota.
//!
//! Plain rendezvous hashing of 64 shards can leave one replica with half as much again as its share. With quotas the
//! shares differ by at most one, and since holders keep their shards, no more move than balance demands.

use std::cmp::Reverse;

use super::records::Slot;
use crate::{hash::mix, shard::Shard};

/// A slot, or nobody, for each shard by [`Shard::index`].
pub(super) type Placement = [Option<Slot>; Shard::COUNT];

/// Spreads all shards over `members`, which are in ascending order.
pub(super) fn targets(owners: &Placement, members: &[Slot]) -> Placement {
    let mut targets = [None; Shard::COUNT];
    let mut held = vec![Vec::new(); members.len()];
    for (shard, owner) in owners.iter().enumerate() {
        if let Some(member) = owner.and_then(|slot| members.binary_search(&slot).ok()) {
            held[member].push(shard);
        }
    }
    let mut room = quotas(&held);
    for (member, shards) in held.iter_mut().enumerate() {
        if shards.len() > room[member] {
            // The allocator goes last, because its successor has to list every Node.
            let is_cheap_to_move = |shard: usize| shard != Shard::ALLOCATOR.index();
            shards.sort_by_cached_key(|shard| (is_cheap_to_move(*shard), Reverse(weight(*shard, members[member]))));
            shards.truncate(room[member]);
        }
        room[member] -= shards.len();
        shards.iter().for_each(|shard| targets[*shard] = Some(members[member]));
    }
    for (shard, target) in targets.iter_mut().enumerate().filter(|(_, target)| target.is_none()) {
        let with_room = (0..members.len()).filter(|member| room[*member] > 0);
        if let Some(member) = with_room.max_by_key(|member| weight(shard, members[*member])) {
            room[member] -= 1;
            *target = Some(members[member]);
        }
    }
    targets
}

/// The shards that do not divide evenly stay with members who already have one too many, lowest slot first.
fn quotas(held: &[Vec<usize>]) -> Vec<usize> {
    let Some(base) = Shard::COUNT.checked_div(held.len()) else { return Vec::new() };
    let mut ranked: Vec<usize> = (0..held.len()).collect();
    ranked.sort_by_key(|member| held[*member].len() <= base);
    let mut quotas = vec![base; held.len()];
    ranked.iter().take(Shard::COUNT % held.len()).for_each(|member| quotas[*member] += 1);
    quotas
}

fn weight(shard: usize, slot: Slot) -> u64 {
    mix(u64::from(slot.0) << 32, shard as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(count: u32) -> Vec<Slot> {
        (0..count).map(Slot).collect()
    }

    fn share(placement: &Placement, slot: Slot) -> usize {
        placement.iter().filter(|owner| **owner == Some(slot)).count()
    }

    #[test]
    fn shares_differ_by_at_most_one_and_then_stay_put() {
        for count in 1..=70 {
            let placed = targets(&[None; Shard::COUNT], &slots(count));
            let shares: Vec<usize> = slots(count).into_iter().map(|slot| share(&placed, slot)).collect();
            assert_eq!(shares.iter().sum::<usize>(), Shard::COUNT);
            assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1, "{shares:?}");
            assert_eq!(targets(&placed, &slots(count)), placed);
        }
    }

    #[test]
    fn a_join_moves_shards_only_to_the_newcomer() {
        let mut before = targets(&[None; Shard::COUNT], &slots(1));
        for newcomer in 1..16 {
            let after = targets(&before, &slots(newcomer + 1));
            assert!(before.iter().zip(&after).all(|(old, new)| old == new || *new == Some(Slot(newcomer))));
            assert_eq!(after[Shard::ALLOCATOR.index()], Some(Slot(0)));
            before = after;
        }
    }

    #[test]
    fn a_departure_moves_only_the_leavers_shards() {
        let before = targets(&[None; Shard::COUNT], &slots(5));
        for leaver in slots(5) {
            let rest: Vec<Slot> = slots(5).into_iter().filter(|slot| *slot != leaver).collect();
            let after = targets(&before, &rest);
            assert!(before.iter().zip(&after).all(|(old, new)| (old == new) != (*old == Some(leaver))));
        }
    }

    #[test]
    fn without_members_no_shard_has_a_target() {
        assert_eq!(targets(&[Some(Slot(0)); Shard::COUNT], &[]), [None; Shard::COUNT]);
    }
}

//! How long other holders have been silent, or ready, by this replica's own clock.
//!
//! Every timer starts when a listing has arrived, which is after the write that it shows. A timer can therefore only
//! run late, and no two clocks are ever compared.

use std::collections::BTreeMap;
use std::time::Duration;

use super::records::{Epoch, Holder, Listing, Slot, Version};
use super::{Moment, Timings};

/// One version of a Lease, and when it will have stood unchanged for its holder's lease duration.
#[derive(Debug)]
struct Silence {
    version: Version,
    ends: Moment,
}

impl Silence {
    fn observe(known: Option<Silence>, version: &Version, duration: Duration, now: Moment) -> Silence {
        let unchanged = known.filter(|known| known.version == *version);
        unchanged.unwrap_or_else(|| Silence { version: version.clone(), ends: now.saturating_add(duration) })
    }
}

#[derive(Debug)]
struct Peer {
    epoch: Epoch,
    silence: Silence,
    ready_since: Option<Moment>,
    proven: bool,
}

#[derive(Debug, Default)]
pub(super) struct Peers {
    members: BTreeMap<Slot, Peer>,
    foreigner: Option<Silence>,
}

impl Peers {
    /// With `restart`, silence so far is forgiven: we could not see renewals, so perhaps nobody could make them.
    pub fn observe(&mut self, listing: &Listing, restart: bool, timings: &Timings, now: Moment) {
        let mut before = std::mem::take(&mut self.members);
        for (slot, lease) in &listing.members {
            let Some(member) = &lease.value else { continue };
            let known = before.remove(slot).filter(|peer| peer.epoch == member.epoch);
            let renewed = known.as_ref().is_some_and(|peer| peer.silence.version != lease.version);
            let ready_since = member.ready.then(|| known.as_ref().and_then(|peer| peer.ready_since).unwrap_or(now));
            let proven = ready_since.is_some_and(|since| {
                known.as_ref().is_some_and(|peer| peer.proven) || renewed && now >= since + timings.lease_duration
            });
            let silence = known.filter(|_| !restart).map(|peer| peer.silence);
            let silence = Silence::observe(silence, &lease.version, member.lease_duration, now);
            self.members.insert(*slot, Peer { epoch: member.epoch, silence, ready_since, proven });
        }
        let known = self.foreigner.take().filter(|_| !restart);
        let foreign = listing.leader.as_ref().filter(|lease| matches!(lease.value.holder, Holder::Foreign(_)));
        self.foreigner = foreign.map(|lease| {
            Silence::observe(known, &lease.version, lease.value.lease_duration.unwrap_or(timings.lease_duration), now)
        });
    }

    /// The members to revoke, each with the very version that was timed.
    pub fn expired(&self, now: Moment) -> impl Iterator<Item = (Slot, &Version)> {
        let expired = self.members.iter().filter(move |(_, peer)| now >= peer.silence.ends);
        expired.map(|(slot, peer)| (*slot, &peer.silence.version))
    }

    pub fn foreigner_expired(&self, now: Moment) -> bool {
        self.foreigner.as_ref().is_some_and(|silence| now >= silence.ends)
    }

    /// Whether it was seen renewing after it had been ready for a lease duration. A replica in a crash loop never is.
    pub fn is_proven(&self, slot: Slot) -> bool {
        self.members.get(&slot).is_some_and(|peer| peer.proven)
    }

    /// The first moment after `now` at which a silence runs out.
    pub fn next_expiry(&self, now: Moment) -> Option<Moment> {
        let silences = self.members.values().map(|peer| &peer.silence).chain(&self.foreigner);
        silences.map(|silence| silence.ends).filter(|ends| *ends > now).min()
    }
}

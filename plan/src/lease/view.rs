//! Who owns what, for people to read.

use super::records::{Holder, Listing, Slot};
use crate::shard::Shard;

/// The fleet as one listing shows it. A crashed replica stays in it until a peer revokes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fleet {
    /// In the order of their slots.
    pub replicas: Vec<FleetMember>,
    pub unowned: Vec<Shard>,
    /// The Go CCM, or fleet of another scheme, that holds the leader Lease. The replicas stand by while there is one.
    pub foreign_holder: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetMember {
    pub slot: Slot,
    pub hostname: String,
    /// Its stores have synced, it reaches Linode and it is not shutting down.
    pub ready: bool,
    pub shards: Vec<Shard>,
}

impl Fleet {
    pub fn of(listing: &Listing) -> Fleet {
        let owners = listing.owners();
        let shards_of = |owner| Shard::all().filter(|shard| owners[shard.index()] == owner).collect();
        let replicas = listing.occupied().map(|(slot, member)| FleetMember {
            slot,
            hostname: member.hostname.to_string(),
            ready: member.ready,
            shards: shards_of(Some(slot)),
        });
        let foreign_holder = listing.leader.as_ref().and_then(|lease| match &lease.value.holder {
            Holder::Foreign(identity) => Some(identity.to_string()),
            Holder::Fleet | Holder::Nobody => None,
        });
        Fleet { replicas: replicas.collect(), unowned: shards_of(None), foreign_holder }
    }

    pub fn owner(&self, shard: Shard) -> Option<&FleetMember> {
        self.replicas.iter().find(|replica| replica.shards.contains(&shard))
    }

    /// Whether every shard is owned, and by ready replicas whose shares differ by at most one.
    pub fn is_balanced(&self) -> bool {
        let shares = || self.replicas.iter().filter(|replica| replica.ready).map(|replica| replica.shards.len());
        shares().sum::<usize>() == Shard::COUNT && shares().max() <= shares().min().map(|least| least + 1)
    }
}

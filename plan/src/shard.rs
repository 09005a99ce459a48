//! The fixed division of objects into shards.

use crate::hash;

/// The count and the hash belong to the Lease scheme: a change to either needs a new scheme version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shard(u8);

impl Shard {
    pub const COUNT: usize = 64;
    pub const ALLOCATOR: Self = Self(0);
    pub const BGP_SHARER: Self = Self(1);
    pub const ORPHAN_FINDER: Self = Self(2);

    /// A Node has the namespace `""`.
    pub fn of(namespace: &str, name: &str) -> Self {
        Self((hash::stable(&[namespace.as_bytes(), name.as_bytes()]) % Self::COUNT as u64) as u8)
    }

    pub fn new(index: usize) -> Option<Self> {
        (index < Self::COUNT).then_some(Self(index as u8))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

impl std::fmt::Display for Shard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_stay_in_their_shards_for_ever() {
        let shards = [("", "node-1"), ("default", "web"), ("defaultw", "eb")].map(|(a, b)| Shard::of(a, b).index());
        assert_eq!(shards, [27, 15, 40]);
    }
}

//! The one hash behind shards, labels and digests. Its values are stored, so it must never change.

use sha2::{Digest, Sha256};

/// The first eight bytes of the SHA-256 of the parts, each followed by a zero byte.
pub fn stable(parts: &[&[u8]]) -> u64 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part);
        hasher.update([0]);
    }
    hasher.finalize().iter().take(8).fold(0, |value, byte| value << 8 | u64::from(*byte))
}

/// Mixes two hashes into a score, cheaply enough to rank every Node for every Service. This is SplitMix64's finaliser.
pub fn mix(a: u64, b: u64) -> u64 {
    let mut x = a ^ b;
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

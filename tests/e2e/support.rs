//! What the scenarios share.

use anyhow::Result;
use sandbox::World;

pub const CONTROLLER: &str = env!("CARGO_BIN_EXE_linode-ccm");

/// A fresh control plane and an empty account, with no replica running yet.
pub async fn world() -> Result<World> {
    World::open(CONTROLLER).await
}

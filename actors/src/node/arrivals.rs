//! Since when each uninitialised Node has been known to wait, in whichever shard it is.
//!
//! Any read begun after that shows the instance that a prompt owner would have found. So a replica that is handed
//! waiting Nodes, often in several waves, need not list the account again for each.

use std::{collections::HashMap, time::Duration};

use plan::node::Node;
use tokio::time::Instant;

/// As long as the answer to a read of its own could have waited for budget.
const OLDEST_READ: Duration = Duration::from_secs(60);

/// By UID, since a name can pass to another Node.
#[derive(Default)]
pub(crate) struct Arrivals(HashMap<Box<str>, Instant>);

impl Arrivals {
    pub(super) fn see(&mut self, node: &Node) {
        if !node.is_uninitialized() {
            self.forget(node);
        } else if !self.0.contains_key(&node.uid) {
            self.0.insert(node.uid.clone(), Instant::now());
        }
    }

    pub(super) fn forget(&mut self, node: &Node) {
        self.0.remove(&node.uid);
    }

    /// How long before `woken` a read may have begun.
    pub(super) fn tolerance(&self, node: &Node, woken: Instant) -> Duration {
        self.0.get(&node.uid).map_or(Duration::ZERO, |since| woken.duration_since(*since).min(OLDEST_READ))
    }
}

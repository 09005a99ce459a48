//! What the allocator has to hear of a change to a Node. It may wait for as long as thousands of patches take.

use std::sync::Arc;

use plan::{
    ipam::{Layout, NodeKey, Sighting, Trouble},
    node::Node,
};

use super::{key, may_be_servable_now, sighting};
use crate::cluster::{Change, Versioned};

pub enum News {
    Seen {
        node: Sighting,
        /// Only if it is new.
        trouble: Option<Box<(Arc<Node>, Trouble)>>,
        may_be_servable: bool,
    },
    Removed(NodeKey),
}

impl News {
    pub fn of(change: Change<Node>, layout: &Layout) -> Option<Self> {
        let (old, node) = match change {
            Change::Added(node) => (None, node),
            Change::Changed { old, new } => (Some(old), new),
            Change::Removed(node) => return Some(Self::Removed(key(&node))),
        };
        let trouble = |node: &Node| Trouble::with_block_of(node, layout);
        let trouble = trouble(&node).filter(|now| old.as_deref().and_then(trouble).as_ref() != Some(now));
        let may_be_servable = old.as_ref().is_some_and(|old| may_be_servable_now(old, &node));
        let is_known = old.is_some_and(|old| (&old.pod_cidrs, old.deleting) == (&node.pod_cidrs, node.deleting));
        (!is_known || may_be_servable || trouble.is_some()).then(|| Self::Seen {
            trouble: trouble.map(|trouble| Box::new((node.clone(), trouble))),
            // The ledger reads the version only of what it is told to confirm.
            node: sighting(&Versioned { version: Default::default(), object: node }),
            may_be_servable,
        })
    }
}

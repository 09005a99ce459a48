//! Cilium BGP: each Service gets one address, parked on a holder instance, shared to Nodes and named in a pool.

mod journal;
mod peering;
mod pools;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use journal::{Allocation, Recovery};
pub use peering::{Peering, UnknownRegion};
pub use pools::{Agenda, Pool, pool_names};

use crate::{
    node::Node,
    service::{Policy, hosts::Candidate},
};

pub const SHARED_LABEL: &str = "node.k8s.linode.com/ip-sharing-updated";
const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `--bgp-node-selector`: one label and its value.
    pub node_selector: Option<(String, String)>,
    /// `--ip-holder-suffix`; empty for none.
    pub holder_suffix: String,
    /// `BGP_PEER_PREFIX`, or its default.
    pub peer_prefix: String,
    /// `BGP_CUSTOM_ID_MAP`, which is merged over the built-in ids.
    pub region_ids: BTreeMap<String, u32>,
}

impl Settings {
    /// Whether the addresses are shared to this Node.
    pub fn selects(&self, node: &std::sync::Arc<Node>, policy: &Policy) -> bool {
        let is_selected = match &self.node_selector {
            Some((key, value)) => node.labels.get(key) == Some(value),
            None => !node.labels.has(CONTROL_PLANE_LABEL),
        };
        is_selected && !node.deleting && Candidate::of(node, policy).is_some()
    }

    /// In the order in which they are looked for. A new holder gets the last.
    pub fn holder_labels(&self, region: &str) -> Vec<String> {
        let plain = format!("linode-ccm-ip-holder-{region}");
        let suffixed = (!self.holder_suffix.is_empty()).then(|| format!("{plain}-{}", self.holder_suffix));
        [plain].into_iter().chain(suffixed).collect()
    }
}

//! What this controller remembers on a Node.

use std::net::IpAddr;

use linode::InstanceId;
use serde::{Deserialize, Serialize};

use super::{Node, Provider};

pub const NOTE_ANNOTATION: &str = "linode-ccm/instance";
pub const TRACE_ANNOTATION: &str = "linode-ccm/traceparent";
const VERSION: u32 = 1;

/// A stored format: fields may be added, and any other change needs a new version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    #[serde(rename = "v")]
    version: u32,
    pub id: InstanceId,
    #[serde(default, rename = "type")]
    pub plan: String,
    /// Those taken from the instance. No other is ever dropped from the Node.
    #[serde(default)]
    pub addresses: Vec<IpAddr>,
}

impl Note {
    pub fn new(id: InstanceId, plan: String, addresses: Vec<IpAddr>) -> Self {
        Self { version: VERSION, id, plan, addresses }
    }

    /// A note that is damaged, or of another version, counts as none.
    pub fn of(node: &Node) -> Option<Self> {
        serde_json::from_str::<Self>(node.annotations.note.as_ref()?).ok().filter(|note| note.version == VERSION)
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl Node {
    /// The instance that `spec.providerID` names, or else the one that the Node was last matched to.
    pub fn known_instance(&self) -> Option<InstanceId> {
        match self.provider() {
            Provider::Linode(id) => Some(id),
            Provider::Malformed => None,
            Provider::Unset | Provider::Other => Note::of(self).map(|note| note.id),
        }
    }
}

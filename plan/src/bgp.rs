//! Cilium BGP.

use std::collections::BTreeMap;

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

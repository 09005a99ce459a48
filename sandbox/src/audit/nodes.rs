//! Nodes against Linodes and routes.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::Kind::{Duplicated, Leaked, Stale, WronglyDeleted};
use super::{Knowledge, Scene, Violation};
use crate::simulator::Instance;
use crate::world::nodes::{is_initialized, is_routed, pod_cidrs, provider_id};

impl Scene {
    pub fn instance_of(&self, node: &Node) -> Option<&Instance> {
        self.account.instances.values().find(|instance| Some(&instance.label) == node.metadata.name.as_ref())
    }

    fn node_named(&self, name: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.metadata.name.as_deref() == Some(name))
    }

    /// Wrong at any moment, even while the controller is at work.
    pub fn shared_pod_cidrs(&self) -> Vec<Violation> {
        let mut holders = BTreeMap::new();
        let grants = self.nodes.iter().flat_map(|node| pod_cidrs(node).iter().map(|cidr| (cidr, node.name_any())));
        let repeated = grants.filter_map(|(cidr, name)| Some((cidr, holders.insert(cidr, name.clone())?, name)));
        repeated.map(|(cidr, one, other)| Duplicated.of(format!("{one} and {other} both have {cidr}"))).collect()
    }
}

pub fn check(scene: &Scene, known: &Knowledge) -> Vec<Violation> {
    let missing = known.nodes.iter().filter(|name| scene.node_named(name).is_none());
    let mut found: Vec<_> = missing.map(|name| WronglyDeleted.of(format!("Node {name}, whose Linode lives"))).collect();
    for node in &scene.nodes {
        found.extend(shortcoming(scene, node).map(|what| Stale.of(format!("Node {} {what}", node.name_any()))));
    }
    for instance in scene.account.instances.values() {
        let label = &instance.label;
        let actual: BTreeSet<_> = instance.ranges().iter().map(ToString::to_string).collect();
        let foreign = known.foreign_ranges.iter().filter(|(id, _)| *id == instance.id);
        let foreign: BTreeSet<_> = foreign.map(|(_, range)| range.to_string()).collect();
        let wanted = scene.node_named(label).map(pod_cidrs).unwrap_or_default();
        found.extend(
            foreign.difference(&actual).map(|it| WronglyDeleted.of(format!("the foreign range {it} of {label}"))),
        );
        let surplus = actual.difference(&foreign).filter(|range| !wanted.contains(range));
        found.extend(surplus.map(|range| Leaked.of(format!("the route of {range} to {label}"))));
    }
    found
}

fn shortcoming(scene: &Scene, node: &Node) -> Option<&'static str> {
    let Some(instance) = scene.instance_of(node) else { return Some("outlives its Linode") };
    let has_route = |cidr: &String| instance.ranges().iter().any(|range| range.to_string() == *cidr);
    if !is_initialized(node) {
        Some("is not initialised")
    } else if provider_id(node) != Some(&instance.provider_id()) {
        Some("does not name its Linode")
    } else if pod_cidrs(node).is_empty() {
        Some("has no pod CIDR")
    } else if !pod_cidrs(node).iter().all(has_route) {
        Some("has no route")
    } else {
        (!is_routed(node)).then_some("is not marked as routed")
    }
}

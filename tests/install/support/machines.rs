//! Nodes as each distribution registers them.

use std::collections::BTreeMap;

use sandbox::world::nodes::UNINITIALIZED_TAINT;
use serde_json::{Value, json};

/// Keys that start with `/` stand under `node-role.kubernetes.io`.
#[derive(Clone, Copy)]
pub struct Machine {
    pub runs_api_server: bool,
    pub labels: &'static [(&'static str, &'static str)],
    /// Each as `key=value:effect`, with or without the value.
    pub taints: &'static [&'static str],
}

const fn server(labels: &'static [(&str, &str)], taints: &'static [&str]) -> Machine {
    Machine { runs_api_server: true, labels, taints }
}

const NOT_A_BACKEND: (&str, &str) = ("node.kubernetes.io/exclude-from-external-load-balancers", "");
const RKE2_ROLES: &[(&str, &str)] = &[("/control-plane", "true"), ("/etcd", "true"), ("/master", "true")];

pub const WORKER: Machine = Machine { runs_api_server: false, labels: &[], taints: &[] };
/// Also Talos.
pub const KUBEADM: Machine = server(&[("/control-plane", ""), NOT_A_BACKEND], &["/control-plane:NoSchedule"]);
pub const KUBEADM_1_23: Machine =
    server(&[("/control-plane", ""), ("/master", ""), NOT_A_BACKEND], &["/master:NoSchedule"]);
/// Also k3s, and Rancher with all three roles.
pub const RKE2: Machine = server(RKE2_ROLES, &[]);
pub const RKE2_RESERVED: Machine = server(RKE2_ROLES, &["CriticalAddonsOnly=true:NoExecute"]);
pub const RANCHER_CONTROL_PLANE: Machine = server(&[("/control-plane", "true")], &["/control-plane:NoSchedule"]);
pub const RANCHER_ETCD: Machine = Machine { labels: &[("/etcd", "true")], taints: &["/etcd:NoExecute"], ..WORKER };
pub const RANCHER_BOTH: Machine =
    server(&[("/control-plane", "true"), ("/etcd", "true")], &["/control-plane:NoSchedule", "/etcd:NoExecute"]);
pub const RKE1: Machine =
    server(&[("/controlplane", "true"), ("/etcd", "true")], &["/controlplane=true:NoSchedule", "/etcd=true:NoExecute"]);

/// What a Node carries before the network, and Cilium in particular, is up.
const BEFORE_THE_NETWORK: [&str; 4] = [
    "node.kubernetes.io/not-ready:NoSchedule",
    "node.kubernetes.io/not-ready:NoExecute",
    "node.kubernetes.io/network-unavailable:NoSchedule",
    "node.cilium.io/agent-not-ready=true:NoSchedule",
];

impl Machine {
    /// A patch for `World::register_node`: not Ready, not initialised, and without an address.
    pub fn newly_booted(&self) -> Value {
        let uninitialized = format!("{UNINITIALIZED_TAINT}=true:NoSchedule");
        let taints = self.taints.iter().copied().chain(BEFORE_THE_NETWORK).chain([uninitialized.as_str()]);
        let mut node = self.settled();
        node["spec"]["taints"] = taints.map(taint).collect();
        node["status"]["conditions"] = json!([{"type": "Ready", "status": "False"}]);
        node
    }

    /// The same for a Node of a cluster that is up.
    pub fn settled(&self) -> Value {
        let labels: BTreeMap<_, _> = self.labels.iter().map(|(key, value)| (qualified(key), value)).collect();
        let room = json!({"cpu": "2", "memory": "4Gi", "pods": "110"});
        json!({
            "metadata": {"labels": labels},
            "spec": {"taints": self.taints.iter().copied().map(taint).collect::<Value>()},
            "status": {"capacity": room, "allocatable": room, "addresses": []},
        })
    }
}

fn qualified(key: &str) -> String {
    if key.starts_with('/') { format!("node-role.kubernetes.io{key}") } else { key.to_owned() }
}

fn taint(text: &str) -> Value {
    let (pair, effect) = text.split_once(':').unwrap_or((text, ""));
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    json!({"key": qualified(key), "value": value, "effect": effect})
}

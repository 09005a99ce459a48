//! Nodes, as kubelets and administrators handle them.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::{World, create, merge};
use crate::NewInstance;
use crate::simulator::Instance;

pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
pub const EXCLUDED_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

impl World {
    pub fn nodes(&self) -> Api<Node> {
        Api::all(self.client())
    }

    pub async fn node(&self, name: &str) -> Result<Node> {
        Ok(self.nodes().get(name).await?)
    }

    pub async fn all_nodes(&self) -> Result<Vec<Node>> {
        Ok(self.nodes().list(&ListParams::default()).await?.items)
    }

    /// Registers a Ready Node as a kubelet with `--cloud-provider=external` does, with `patch` merged over it.
    pub async fn register_node(&self, name: &str, patch: Value) -> Result<Node> {
        let mut node = json!({
            "metadata": {
                "name": name,
                "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"},
                "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
            },
            "spec": {"taints": [{"key": UNINITIALIZED_TAINT, "value": "true", "effect": "NoSchedule"}]},
            "status": {"conditions": [ready_condition(true)], "addresses": [{"type": "Hostname", "address": name}]},
        });
        merge(&mut node, patch);
        create(&self.nodes(), node).await
    }

    /// Adds a Linode and registers a Node named after its label. Takes a label or a [`NewInstance`].
    pub async fn join(&self, instance: impl Into<NewInstance>) -> Result<Instance> {
        let instance = self.cloud.add_instance(instance)?;
        self.register_node(&instance.label, json!({})).await?;
        Ok(instance)
    }

    /// Joins several at once. The result is in the order given.
    pub async fn join_all(&self, instances: impl IntoIterator<Item = impl Into<NewInstance>>) -> Result<Vec<Instance>> {
        stream::iter(instances).map(|instance| self.join(instance)).buffered(16).try_collect().await
    }

    /// Waits until every Node has lost the `uninitialized` taint.
    pub async fn await_nodes(&self) -> Result<Vec<Node>> {
        self.eventually("every Node is initialised", async || {
            let nodes = self.all_nodes().await?;
            let waiting: Vec<_> = nodes.iter().filter(|node| !is_initialized(node)).map(Node::name_any).collect();
            ensure!(waiting.is_empty(), "{waiting:?} are not");
            Ok(nodes)
        })
        .await
    }

    /// A JSON merge patch.
    pub async fn patch_node(&self, name: &str, patch: Value) -> Result<Node> {
        Ok(self.nodes().patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?)
    }

    /// Reports the `Ready` condition with a fresh heartbeat, and leaves other conditions alone.
    pub async fn set_ready(&self, name: &str, ready: bool) -> Result<Node> {
        let patch = Patch::Strategic(json!({"status": {"conditions": [ready_condition(ready)]}}));
        Ok(self.nodes().patch_status(name, &PatchParams::default(), &patch).await?)
    }

    /// Succeeds if the Node is gone already.
    pub async fn delete_node(&self, name: &str) -> Result<()> {
        self.nodes().delete_opt(name, &DeleteParams::default()).await?;
        Ok(())
    }
}

fn ready_condition(ready: bool) -> Value {
    json!({"type": "Ready", "status": if ready { "True" } else { "False" }, "lastHeartbeatTime": Timestamp::now()})
}

pub fn has_taint(node: &Node, key: &str) -> bool {
    node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(|taint| taint.key == key)
}

pub fn is_initialized(node: &Node) -> bool {
    !has_taint(node, UNINITIALIZED_TAINT)
}

/// The status of a condition: `True`, `False` or `Unknown`.
pub fn condition<'a>(node: &'a Node, kind: &str) -> Option<&'a str> {
    let conditions = node.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|condition| condition.type_ == kind).map(|condition| condition.status.as_str())
}

pub fn is_routed(node: &Node) -> bool {
    condition(node, "NetworkUnavailable") == Some("False")
}

pub fn pod_cidrs(node: &Node) -> &[String] {
    node.spec.as_ref().and_then(|spec| spec.pod_cidrs.as_deref()).unwrap_or_default()
}

pub fn provider_id(node: &Node) -> Option<&str> {
    node.spec.as_ref()?.provider_id.as_deref()
}

/// Type and address of each entry of `status.addresses`.
pub fn addresses(node: &Node) -> Vec<(&str, &str)> {
    let entries = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    entries.map(|entry| (entry.type_.as_str(), entry.address.as_str())).collect()
}

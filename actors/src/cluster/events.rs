//! Core Events, written in the background. A repeat raises the count of the first.

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::Method;
use k8s_openapi::jiff::Timestamp;
use plan::{node::Node, service::ServiceKey};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::{sync::mpsc, time::sleep};

use super::{Call, Cluster, timestamp};
use crate::{Error, OrGone, ownership::Fence};

const MOST_QUEUED: usize = 8192;
const MOST_REMEMBERED: usize = 1024;
const LONGEST_MESSAGE: usize = 2048;
/// While other writes crowd the API server, Events go this far apart.
const YIELD: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum EventTarget {
    Node { name: Arc<str>, uid: Box<str> },
    Service(ServiceKey),
}

impl From<&Node> for EventTarget {
    fn from(node: &Node) -> Self {
        Self::Node { name: node.name.clone(), uid: node.uid.clone() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub enum Severity {
    Normal,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub target: EventTarget,
    pub severity: Severity,
    /// The source, as the Go CCM names it.
    pub component: &'static str,
    pub reason: &'static str,
    pub message: String,
}

pub(super) struct Queue(mpsc::Sender<(Event, Fence)>);

impl Queue {
    pub fn new() -> (Self, mpsc::Receiver<(Event, Fence)>) {
        let (sender, receiver) = mpsc::channel(MOST_QUEUED);
        (Self(sender), receiver)
    }

    pub fn push(&self, mut event: Event, fence: Fence) {
        event.message.truncate(event.message.floor_char_boundary(LONGEST_MESSAGE));
        if event.severity == Severity::Warning {
            tracing::info!(object = event.target.parts().2, reason = event.reason, "Warning: {}", event.message);
        }
        _ = self.0.try_send((event, fence));
    }
}

impl EventTarget {
    /// Kind, namespace, name and UID.
    fn parts(&self) -> (&'static str, Option<&str>, &str, &str) {
        match self {
            Self::Node { name, uid } => ("Node", None, name, uid),
            Self::Service(key) => ("Service", Some(&key.namespace), &key.name, &key.uid),
        }
    }
}

/// The name and count of each Event written lately.
type Written = HashMap<Event, (String, u32)>;

pub(super) async fn write(cluster: Cluster, mut pending: mpsc::Receiver<(Event, Fence)>) {
    let mut written = Written::new();
    while let Some((event, fence)) = pending.recv().await {
        if cluster.is_busy() && event.severity == Severity::Normal {
            sleep(YIELD).await;
        }
        if written.len() >= MOST_REMEMBERED {
            written.clear();
        }
        // It reports what was done under a permit, so it may follow the handover of the shard.
        let fence = (!fence.is_retired()).then_some(fence);
        if let Err(error) = write_one(&cluster, &mut written, event, fence).await {
            tracing::debug!(%error, "an Event was dropped");
        }
    }
}

async fn write_one(cluster: &Cluster, written: &mut Written, event: Event, fence: Option<Fence>) -> Result<(), Error> {
    let (kind, namespace, object, uid) = event.target.parts();
    let (now, path) = (timestamp(), format!("/api/v1/namespaces/{}/events", namespace.unwrap_or("default")));
    if let Some((name, count)) = written.get_mut(&event) {
        *count = count.saturating_add(1);
        let patch = json!({ "count": count, "lastTimestamp": now });
        let call = Call::json("update an Event", Method::PATCH, format!("{path}/{name}"), &patch);
        let call = Call { content_type: "application/merge-patch+json", ..call };
        if cluster.send::<IgnoredAny>(call, fence.clone()).await.or_gone()?.is_some() {
            return Ok(());
        }
    }
    let stem = object[..object.floor_char_boundary(200)].trim_end_matches(['.', '-']);
    let name = format!("{stem}.{:x}", Timestamp::now().as_nanosecond());
    let body = json!({
        "metadata": { "name": name },
        "involvedObject": { "apiVersion": "v1", "kind": kind, "namespace": namespace, "name": object, "uid": uid },
        "type": event.severity,
        "reason": event.reason,
        "message": event.message,
        "source": { "component": event.component },
        "reportingComponent": event.component,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    cluster.send::<IgnoredAny>(Call::json("create an Event", Method::POST, path, &body), fence).await?;
    written.insert(event, (name, 1));
    Ok(())
}

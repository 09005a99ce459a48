//! Cilium's address pools, and which to make or release.

use std::{collections::HashMap, net::Ipv4Addr, sync::Arc};

use linode::InstanceId;
use serde_json::{Value, json};

use crate::{
    hash,
    service::{Policy, Service, ServiceKey},
};

const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "linode-ccm");
const NAMESPACE_KEY: &str = "io.kubernetes.service.namespace";
const NAME_KEY: &str = "io.kubernetes.service.name";
const UID_ANNOTATION: &str = "linode-ccm/service-uid";
const HOLDER_ANNOTATION: &str = "linode-ccm/holder";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pool {
    pub name: String,
    pub uid: String,
    /// This controller or the Go CCM made it. No other is ever touched.
    pub managed: bool,
    /// The namespace and name that it selects.
    pub selects: Option<(String, String)>,
    /// This controller made it.
    pub annotated: bool,
    pub holder: Option<InstanceId>,
    pub addresses: Vec<Ipv4Addr>,
}

/// The Go CCM's name, and one for when that is taken: `a-b/c` and `a/b-c` give the same.
pub fn pool_names(service: &ServiceKey) -> [String; 2] {
    let ServiceKey { namespace, name, .. } = service;
    let digest = hash::stable(&[namespace.as_bytes(), name.as_bytes()]) as u32;
    [format!("{namespace}-{name}-pool"), format!("{namespace}-{name}-pool-{digest:08x}")]
}

impl Pool {
    pub fn read(object: &Value) -> Self {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let (annotations, labels) = (&metadata["annotations"], &spec["serviceSelector"]["matchLabels"]);
        let blocks = spec["blocks"].as_array().into_iter().flatten();
        Self {
            name: text(&metadata["name"]).unwrap_or_default(),
            uid: text(&metadata["uid"]).unwrap_or_default(),
            managed: metadata["labels"][MANAGED_BY.0] == MANAGED_BY.1,
            selects: text(&labels[NAMESPACE_KEY]).zip(text(&labels[NAME_KEY])),
            annotated: annotations[UID_ANNOTATION].is_string(),
            holder: annotations[HOLDER_ANNOTATION].as_str().and_then(|id| id.parse().ok()).map(InstanceId),
            addresses: blocks.filter_map(|it| it["cidr"].as_str()?.strip_suffix("/32")?.parse().ok()).collect(),
        }
    }

    /// The `metadata` and `spec` of a new one.
    pub fn manifest(name: &str, service: &ServiceKey, holder: InstanceId, address: Ipv4Addr) -> Value {
        json!({
            "metadata": {
                "name": name,
                "labels": { MANAGED_BY.0: MANAGED_BY.1 },
                "annotations": { UID_ANNOTATION: service.uid, HOLDER_ANNOTATION: holder.to_string() },
            },
            "spec": {
                "serviceSelector": { "matchLabels": { NAMESPACE_KEY: service.namespace, NAME_KEY: service.name } },
                "blocks": [{ "cidr": format!("{address}/32") }],
                "disabled": false,
            },
        })
    }

    /// By name and not by UID, as Cilium sees it: a Service restored from a backup keeps its address.
    pub fn serves(&self, service: &ServiceKey) -> bool {
        self.managed
            && match &self.selects {
                Some((namespace, name)) => (&**namespace, &**name) == (&*service.namespace, &*service.name),
                None => self.name == pool_names(service)[0],
            }
    }

    /// `service` is the one of the name that it selects. The Go CCM's pool of a Service that is gone stays, since
    /// nothing shows that it is not in use.
    pub fn is_obsolete(&self, service: Option<&Service>, policy: &Policy) -> bool {
        match service {
            Some(service) => !service.wants_balancer(policy) && (self.annotated || service.concerns(policy)),
            None => self.annotated && self.selects.is_some(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Agenda {
    /// Oldest first.
    pub allocate: Vec<Arc<Service>>,
    pub release: Vec<(Pool, Option<Arc<Service>>)>,
    pub keep: Vec<(Pool, Option<Arc<Service>>)>,
}

impl Agenda {
    /// `is_shared` tells the Services that are to get a shared address from those that keep a NodeBalancer.
    pub fn new(
        pools: &[Pool],
        services: &[Arc<Service>],
        policy: &Policy,
        is_shared: impl Fn(&Service) -> bool,
    ) -> Self {
        let by_name: HashMap<_, _> = services.iter().map(|it| ((&*it.key.namespace, &*it.key.name), it)).collect();
        let (mut agenda, mut unserved) = (Self::default(), by_name.clone());
        for pool in pools.iter().filter(|pool| pool.managed) {
            let service = match &pool.selects {
                Some((namespace, name)) => by_name.get(&(namespace.as_str(), name.as_str())).copied(),
                None => services.iter().find(|service| pool.serves(&service.key)),
            };
            service.inspect(|it| _ = unserved.remove(&(&*it.key.namespace, &*it.key.name)));
            let is_obsolete = pool.is_obsolete(service.map(|it| &**it), policy);
            if is_obsolete { &mut agenda.release } else { &mut agenda.keep }.push((pool.clone(), service.cloned()));
        }
        agenda.allocate =
            unserved.into_values().filter(|it| it.wants_balancer(policy) && is_shared(it)).cloned().collect();
        agenda.allocate.sort_by(|a, b| (a.created, &a.key).cmp(&(b.created, &b.key)));
        agenda
    }

    pub fn is_empty(&self) -> bool {
        self.allocate.is_empty() && self.release.is_empty() && self.keep.is_empty()
    }

    pub fn kept_addresses(&self) -> impl Iterator<Item = Ipv4Addr> {
        self.keep.iter().flat_map(|(pool, _)| pool.addresses.iter().copied())
    }

    /// The Services that have a pool or wait for one.
    pub fn served(&self) -> impl Iterator<Item = &Arc<Service>> {
        self.keep.iter().filter_map(|(_, service)| service.as_ref()).chain(&self.allocate)
    }
}

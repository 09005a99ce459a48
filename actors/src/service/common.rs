//! What the Service actors of one replica share.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use dashmap::DashMap;
use linode::{balancers::NodeBalancer, firewalls::Firewall};
use plan::service::{ClusterTag, Service, ServiceKey, hosts::Candidate};
use serde::de::IgnoredAny;
use tokio::sync::Notify;

use crate::{
    Context, Error,
    cluster::{EndpointSlice, Kind, Store, Version},
    gateway::Caller,
    listing::Listing,
    lock,
};

pub(crate) struct Common {
    /// The final state of Services that are gone and whose actors have yet to see it.
    pub(super) departed: DashMap<ServiceKey, Arc<Service>>,
    /// `None` since a Node changed.
    candidates: Mutex<Option<Arc<[Candidate]>>>,
    cluster_tag: OnceLock<ClusterTag>,
    /// The last that was given out.
    phase: Mutex<f64>,
    balancers: Listing<NodeBalancer>,
    firewalls: Listing<Firewall>,
    pub(super) slices: Store<EndpointSlice>,
    /// Rung by the first Service that needs EndpointSlices, once they are known to be readable.
    pub(super) slices_wanted: Notify,
    /// The Services that follow their endpoints, by namespace and name.
    pub(super) followers: DashMap<(String, String), ServiceKey>,
}

impl Default for Common {
    fn default() -> Self {
        Self {
            departed: DashMap::new(),
            candidates: Mutex::default(),
            cluster_tag: OnceLock::new(),
            phase: Mutex::new(rand::random()),
            balancers: Listing::new("nodebalancers"),
            firewalls: Listing::new("firewalls"),
            slices: Store::default(),
            slices_wanted: Notify::new(),
            followers: DashMap::new(),
        }
    }
}

impl Common {
    /// A point in a period, from 0 to 1. Steps of the golden ratio keep any number of them evenly spread, where random
    /// ones would cluster.
    pub(super) fn next_phase(&self) -> f64 {
        let mut phase = lock(&self.phase);
        *phase = (*phase + std::f64::consts::GOLDEN_RATIO).fract();
        *phase
    }

    pub(super) fn forget_candidates(&self) {
        *lock(&self.candidates) = None;
    }

    pub(super) async fn balancers(&self, linode: &Caller, max_age: Duration) -> Result<Arc<[NodeBalancer]>, Error> {
        let priority = linode.priority();
        linode.waiting(priority, self.balancers.get(max_age, priority, linode.list(linode::balancers::list()))).await?
    }

    pub(super) async fn firewalls(&self, linode: &Caller, max_age: Duration) -> Result<Arc<[Firewall]>, Error> {
        let priority = linode.priority();
        linode.waiting(priority, self.firewalls.get(max_age, priority, linode.list(linode::firewalls::list()))).await?
    }
}

pub(super) fn candidates(context: &Context) -> Arc<[Candidate]> {
    let compute = || Candidate::all(context.nodes.all(), &context.config.policy).into();
    lock(&context.balancing.candidates).get_or_insert_with(compute).clone()
}

pub(super) fn cluster_tag(context: &Context) -> Result<ClusterTag, Error> {
    let known = &context.balancing.cluster_tag;
    if let Some(tag) = known.get() {
        return Ok(tag.clone());
    }
    let services = context.services.all();
    let found =
        services.iter().find(|service| (&*service.key.namespace, &*service.key.name) == ("default", "kubernetes"));
    let missing =
        || Error::Unservable("the Service default/kubernetes, whose UID names this cluster, does not exist yet".into());
    found.map(|service| known.get_or_init(|| ClusterTag::new(&service.key.uid)).clone()).ok_or_else(missing)
}

/// The Nodes that run the Service's endpoints, or `None` if the role does not allow reading them.
pub(super) async fn endpoints(
    context: &Context,
    service: &ServiceKey,
) -> Result<Option<BTreeMap<String, bool>>, Error> {
    let common = &context.balancing;
    if !common.slices.is_synced() {
        let sample =
            context.cluster.read::<IgnoredAny>(EndpointSlice::LIST, format!("{}?limit=1", EndpointSlice::collection()));
        match sample.await {
            Err(error) if error.kube_status() == Some(403) => return Ok(None),
            other => other.map(drop)?,
        }
        common.slices_wanted.notify_one();
        let synced = tokio::time::timeout(Duration::from_secs(30), common.slices.caught_up(Version::default()));
        synced.await.map_err(|_| Error::KubeTimeout(EndpointSlice::LIST))?;
    }
    common.followers.insert((service.namespace.to_string(), service.name.to_string()), service.clone());
    let mut nodes = BTreeMap::new();
    for slice in
        common.slices.all().iter().filter(|it| it.namespace == *service.namespace && it.service == *service.name)
    {
        slice.nodes.iter().for_each(|(node, ready)| *nodes.entry(node.clone()).or_default() |= ready);
    }
    Ok(Some(nodes))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_tenth_of_a_period_gets_about_a_tenth_of_the_checks() {
        let common = super::Common { phase: 0.0.into(), ..Default::default() };
        let mut tenths = [0; 10];
        (0..100).for_each(|_| tenths[(common.next_phase() * 10.0) as usize] += 1);
        assert!(tenths.iter().all(|checks| (9..=11).contains(checks)), "{tenths:?}");
    }
}

//! `--load-balancer-type=cilium-bgp`. A Service's actor marks it and watches for its pool; the sharer does the rest.

mod allocate;
mod cilium;
mod holders;
mod journal;
mod sharer;
mod shares;

use std::{net::Ipv4Addr, sync::Arc};

use linode::addresses;
use plan::{
    bgp::{Agenda, Peering, Pool, SHARED_LABEL, Settings, pool_names},
    node::Node,
    service::{Record, Service},
    shard::Shard,
};

use self::{
    cilium::{Cilium, Collection, POOL, VERSIONS},
    sharer::Sharer,
    shares::Addresses,
};
use crate::{
    Context, Error, OrGone,
    cluster::Change,
    dispatch::Crew,
    gateway::Priority,
    reconcile::{Cause, Concurrency, Pass, Registry},
    warned::Source,
};

const FAILED: Source = ("service-controller", "SyncLoadBalancerFailed");
const ATTENTION: Source = ("service-controller", "SharedAddressNeedsAttention");

fn settings(context: &Context) -> Option<&Settings> {
    context.config.services.as_ref()?.bgp.as_ref()
}

fn is_shared(service: &Service) -> bool {
    Record::of(service).is_some_and(|record| record.bgp && record.balancer.is_none())
}

/// The address in the Service's pool, as the API server has it now.
pub(crate) async fn address_of(pass: &Pass, service: &Service) -> Result<Option<Ipv4Addr>, Error> {
    for name in pool_names(&service.key) {
        for version in VERSIONS {
            let pool = Collection { kind: POOL, version }.get(&pass.context.cluster, &name).await?;
            if let Some(pool) = pool.as_ref().map(Pool::read).filter(|pool| pool.serves(&service.key)) {
                return Ok(pool.addresses.first().copied());
            }
        }
    }
    Ok(None)
}

struct BgpCrew {
    context: Arc<Context>,
    settings: Settings,
    sharer: Registry<Sharer>,
}

/// `None` unless the mode is on.
pub(crate) fn crew(context: &Arc<Context>) -> Option<Box<dyn Crew>> {
    let settings = settings(context)?.clone();
    let sharer = Registry::new(context.clone(), Concurrency::PerPriority(1));
    Some(Box::new(BgpCrew { context: context.clone(), settings, sharer }))
}

/// Whether what `facts` picks out differs between before and after. An object that is not there has the default.
fn alters<T, F: Default + PartialEq>(change: &Change<T>, facts: impl Fn(&Arc<T>) -> F) -> bool {
    match change {
        Change::Added(object) | Change::Removed(object) => facts(object) != F::default(),
        Change::Changed { old, new } => facts(old) != facts(new),
    }
}

impl Crew for BgpCrew {
    fn tenures_changed(&mut self, gained: &dyn Fn(Shard) -> bool) {
        self.sharer.prune();
        if gained(Shard::BGP_SHARER) {
            self.sharer.wake(&(), Cause::Takeover, &[]);
        }
    }

    fn node_changed(&mut self, change: &Change<Node>) {
        let policy = &self.context.config.policy;
        let instance = |node: &Arc<Node>| node.known_instance().filter(|_| self.settings.selects(node, policy));
        // Removing the label is how a user asks for the addresses to be shared again.
        let is_asked = matches!(change, Change::Changed { old, new }
            if old.labels.has(SHARED_LABEL) && !new.labels.has(SHARED_LABEL));
        if is_asked || alters(change, instance) {
            self.sharer.wake(&(), Cause::Backends, &[]);
        }
    }

    fn service_changed(&mut self, change: &Change<Service>) {
        let policy = &self.context.config.policy;
        if alters(change, |service| (service.wants_balancer(policy), service.concerns(policy), is_shared(service))) {
            self.sharer.wake(&(), Cause::Edit, &[]);
        }
    }
}

/// Writes nothing. Returns a line for each change.
pub(crate) async fn preview(context: &Context) -> Result<Vec<String>, Error> {
    let Some(settings) = settings(context) else { return Ok(Vec::new()) };
    let (cluster, policy, linode) = (&context.cluster, &context.config.policy, context.gateway.reader(Priority::Edit));
    let cilium = Cilium::discover(cluster).await?;
    let pools = cilium.pools(cluster).await?;
    // No actor has marked the Services yet. One that has neither a record nor an address has no NodeBalancer to keep.
    let is_shared = |it: &Service| Record::of(it).map_or(it.ingress.is_empty(), |record| record.balancer.is_none());
    let (agenda, mut lines) = (Agenda::new(&pools, &context.services.all(), policy, is_shared), Vec::new());
    if agenda.served().next().is_some() {
        let peering = Peering::new(settings, &policy.region).map_err(|error| Error::Unservable(error.to_string()))?;
        let missing = cilium.peering(cluster, &peering).await?.missing;
        lines.extend(
            missing.iter().map(|(collection, _)| format!("create the {} {}", collection.kind.0, Peering::NAME)),
        );
    }
    let holders = holders::find(&linode, settings, &policy.region).await?;
    if holders.is_empty() && !agenda.allocate.is_empty() {
        lines.extend(settings.holder_labels(&policy.region).pop().map(|label| format!("create the Linode {label}")));
    }
    lines.extend(agenda.allocate.iter().map(|service| format!("allocate and share an address for {}", service.key)));
    lines.extend(
        agenda.release.iter().map(|(it, _)| format!("release {:?} and delete the pool {}", it.addresses, it.name)),
    );

    let parked = holders::parked(&linode, &holders, &pools).await?;
    let wanted: Addresses = agenda.kept_addresses().filter(|address| parked.contains_key(address)).collect();
    let mut nodes = if wanted.is_empty() { Vec::new() } else { shares::bgp_nodes(context, settings) };
    nodes.sort_unstable_by(|(a, _), (b, _)| a.name.cmp(&b.name));
    for (node, instance) in nodes {
        let Some(held) = linode.call(addresses::of_instance(instance)).await.or_gone()? else { continue };
        lines.extend(wanted.difference(&held.shared()).map(|it| format!("share {it} to the Node {}", node.name)));
    }
    Ok(lines)
}

//! What all actors of a replica share.

use std::{sync::Arc, time::Duration};

use plan::{
    node::{Node, Rules},
    service::Service,
};
use tokio::time::Instant;

use crate::{
    Config, Error,
    cluster::{Cluster, Store, Writer},
    gateway::Gateway,
    inventory::Inventory,
    ownership::{Fence, Ownership},
    reconcile::{Cause, Inbox, Pass},
    service,
    vpcs::Vpcs,
};

pub struct Context {
    pub config: Config,
    pub ownership: Arc<Ownership>,
    pub gateway: Gateway,
    pub cluster: Cluster,
    pub vpcs: Arc<Vpcs>,
    pub inventory: Inventory,
    pub nodes: Store<Node>,
    pub services: Store<Service>,
    pub(crate) balancing: service::Common,
    pub(crate) arrivals: std::sync::Mutex<crate::node::Arrivals>,
    /// Shared by the route actors.
    pub(crate) routes: std::sync::Mutex<plan::route::Ledger>,
    began: Instant,
}

impl Context {
    /// Starts the shared actors on this thread. Nothing is called or watched yet.
    pub fn new(config: Config, kube: kube::Config, linode: linode::Client) -> Result<Self, Error> {
        let ownership = Arc::new(Ownership::new(linode.timeout()));
        let gateway = Gateway::start(linode, config.linode_rate, config.retry, ownership.clone());
        let vpcs = Arc::new(Vpcs::new(gateway.clone(), config.vpcs.clone()));
        let rules = Rules {
            region: config.policy.region.clone(),
            tag: config.nodes.tag_filter.clone(),
            in_vpc: vpcs.are_configured(),
            external_subnet: config.nodes.external_subnet,
        };
        Ok(Self {
            cluster: Cluster::connect(kube, config.kube_rate)?,
            inventory: Inventory::start(gateway.clone(), vpcs.clone(), rules),
            vpcs,
            nodes: Store::default(),
            services: Store::default(),
            balancing: service::Common::default(),
            arrivals: Default::default(),
            routes: Default::default(),
            began: Instant::now(),
            config,
            ownership,
            gateway,
        })
    }

    /// The next multiple of `period`. Actors that check at the same moment share one listing.
    pub fn next_tick(&self, period: Duration) -> Instant {
        let period = period.max(Duration::from_millis(100));
        let into_period = Duration::from_nanos((self.began.elapsed().as_nanos() % period.as_nanos()) as u64);
        Instant::now() + (period - into_period)
    }

    pub(crate) fn pass(self: &Arc<Self>, cause: Cause, woken: Instant, fence: Fence, inbox: Arc<Inbox>) -> Pass {
        Pass {
            context: self.clone(),
            cause,
            woken,
            linode: self.gateway.reader(cause.priority()).for_actor(fence.clone(), inbox.clone()),
            kube: Writer::new(self.clone(), fence.clone(), inbox),
            fence,
        }
    }
}

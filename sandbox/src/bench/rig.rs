//! A world set up for measuring, and the steps that the scenarios share.

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Event;
use kube::api::{Api, ListParams};
use serde_json::{Value, json};

use super::Options;
use super::tally::Tally;
use crate::simulator::{Id, Instance};
use crate::world::nodes::{is_initialized, is_routed};
use crate::world::services::ingress;
use crate::{Launch, NewInstance, Replica, World};

pub const PORTS: [u16; 2] = [80, 443];
pub const RECONCILES: &str = "linode_ccm_reconciles_total";
/// Requests that the benchmark has under way at the API server while it fills a cluster.
pub const PARALLEL_REQUESTS: usize = 16;

pub struct Rig<'a> {
    nodes: Tally<2>,
    services: Tally<1>,
    pub world: World,
    pub options: &'a Options,
    subnet: Id,
    joined: Cell<usize>,
}

/// A Service that is served.
pub struct Served {
    name: String,
    balancer: Id,
}

impl<'a> Rig<'a> {
    /// With the latency and the rate limits of the options, and no replica yet.
    pub async fn open(options: &'a Options) -> Result<Self> {
        let world = World::open(options.subject.binary()?).await?;
        world.cloud.set_latency(options.latency);
        world.cloud.set_rate_limits(Some(options.limits()));
        Ok(Self {
            nodes: Tally::watch(world.nodes(), [is_initialized, is_routed]),
            services: Tally::watch(world.services(), [|service| !ingress(service).is_empty()]),
            subnet: world.add_cluster_subnet()?,
            world,
            options,
            joined: Cell::new(0),
        })
    }

    /// Only flags that the Go CCM has too.
    pub fn launch() -> Launch {
        Launch::new().routed().serving().flags(["--default-nodebalancer-type=premium"])
    }

    pub fn start(&self, replicas: usize, launch: Launch) -> Result<Vec<Replica>> {
        let launch = self.options.subject.finish(launch);
        (0..replicas).map(|_| self.world.launch(&launch)).collect()
    }

    /// Brings up the options' Nodes and Services under replicas that run already.
    pub async fn populate(&self) -> Result<(Vec<Instance>, Vec<Served>)> {
        let instances = self.add_nodes(self.options.nodes).await?;
        self.await_routed(self.options.nodes).await?;
        self.add_services(0..self.options.services).await?;
        self.await_served(self.options.services).await?;
        self.settle().await?;
        Ok((instances, self.served(0..self.options.services).await?))
    }

    pub async fn add_nodes(&self, count: usize) -> Result<Vec<Instance>> {
        self.add_nodes_with(count, &json!({})).await
    }

    pub async fn add_nodes_with(&self, count: usize, patch: &Value) -> Result<Vec<Instance>> {
        let first = self.joined.replace(self.joined.get() + count);
        let join = async |number| {
            let instance =
                self.world.cloud.add_instance(NewInstance::new(format!("node-{number}")).in_subnet(self.subnet))?;
            self.world.register_node(&instance.label, patch.clone()).await?;
            Ok(instance)
        };
        stream::iter(first..first + count).map(join).buffered(PARALLEL_REQUESTS).try_collect().await
    }

    pub async fn add_services(&self, numbers: Range<usize>) -> Result<()> {
        let create = async |number: usize| {
            // Chosen here, because the API server's own choices collide when it makes many at once.
            let ports = PORTS.iter().zip(30_000 + 2 * number..);
            let ports = ports
                .map(|(port, node_port)| json!({"name": format!("port-{port}"), "port": port, "nodePort": node_port}));
            let patch = json!({"spec": {"ports": ports.collect::<Value>()}});
            self.world.create_service_with(&service_name(number), &PORTS, &[], patch).await.map(drop)
        };
        stream::iter(numbers).map(create).buffer_unordered(PARALLEL_REQUESTS).try_collect().await
    }

    pub async fn served(&self, numbers: impl Iterator<Item = usize>) -> Result<Vec<Served>> {
        let find = async |name: String| Ok(Served { balancer: self.world.balancer_of(&name).await?.id, name });
        stream::iter(numbers.map(service_name)).map(find).buffered(PARALLEL_REQUESTS).try_collect().await
    }

    /// Polls something cheap, and gives the moment at which it held.
    pub async fn until(&self, claim: &str, holds: impl Fn() -> bool) -> Result<Instant> {
        let began = Instant::now();
        for round in 0u32.. {
            if holds() {
                break;
            }
            let hopeless = began.elapsed() > self.options.patience
                || (round % 100 == 99 && self.world.living_replicas().is_empty());
            ensure!(!hopeless, "waited {:.0?} in vain until {claim}\n{}", began.elapsed(), self.world.diagnosis());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(Instant::now())
    }

    pub async fn await_initialised(&self, count: usize) -> Result<Instant> {
        self.until(&format!("{count} Nodes are initialised"), || self.nodes.counts()[0] >= count).await
    }

    pub async fn await_routed(&self, count: usize) -> Result<Instant> {
        self.until(&format!("{count} Nodes are initialised and routed"), || self.nodes.counts() == [count; 2]).await
    }

    pub async fn await_served(&self, count: usize) -> Result<Instant> {
        self.until(&format!("{count} Services are served"), || self.services.counts() == [count]).await
    }

    /// Waits until every port of every NodeBalancer has that many backends.
    pub async fn await_backends(&self, count: usize) -> Result<Instant> {
        let everywhere = || {
            self.world
                .cloud
                .inspect(|it| it.balancers.values().flat_map(|it| &it.configs).all(|it| it.backends.len() == count))
        };
        self.until(&format!("every port has {count} backends"), everywhere).await
    }

    /// Waits until Linode has seen no write for three seconds. Reads may go on in the background. A controller that
    /// was refused may be waiting for the next window, so that puts the end off by one.
    pub async fn settle(&self) -> Result<()> {
        let (mark, last_write) = (Cell::new(self.world.cloud.mark()), Cell::new(Instant::now()));
        let quiet = || {
            let calls = self.world.cloud.calls_since(mark.get());
            // One that is under way is looked at again, for its status.
            mark.set(mark.get() + calls.iter().take_while(|call| call.status.is_some()).count());
            let writes = calls.iter().filter(|call| call.is_write()).map(|call| call.at);
            let refusals = calls.iter().filter(|call| call.status == Some(429));
            last_write.set(
                writes.chain(refusals.map(|call| call.at + self.options.window())).fold(last_write.get(), Instant::max),
            );
            last_write.get().elapsed() > Duration::from_secs(3)
        };
        self.until("the writes stop", quiet).await.map(drop)
    }

    /// Waits until a second passes without a new Event, and gives how many came meanwhile.
    pub async fn await_events(&self) -> Result<usize> {
        let count = async || {
            let page = Api::<Event>::all(self.world.client()).list_metadata(&ListParams::default().limit(1)).await?;
            anyhow::Ok(page.items.len() + usize::try_from(page.metadata.remaining_item_count.unwrap_or(0))?)
        };
        let (began, first) = (Instant::now(), count().await?);
        let mut last = first;
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let now = count().await?;
            if now <= std::mem::replace(&mut last, now) {
                return Ok(now.saturating_sub(first));
            }
            ensure!(began.elapsed() < self.options.patience, "Events keep coming\n{}", self.world.diagnosis());
        }
    }

    /// Changes a Service's throttle and waits until its NodeBalancer has the new value. It takes one write.
    pub async fn edit(&self, service: &Served) -> Result<()> {
        let throttle =
            || self.world.cloud.inspect(|account| Some(account.balancers.get(&service.balancer)?.client_conn_throttle));
        let next = throttle().unwrap_or(0) % 20 + 1;
        self.world.annotate(&service.name, &[("throttle", &next.to_string())]).await?;
        self.until(&format!("the edit of {} lands", service.name), || throttle() == Some(next)).await.map(drop)
    }

    /// Edits all Services at once, each `times` in a row.
    pub async fn edit_each(&self, services: &[Served], times: usize) -> Result<()> {
        let edit = |service| stream::iter(0..times).then(move |_| self.edit(service)).try_collect::<()>();
        try_join_all(services.iter().map(edit)).await.map(drop)
    }

    /// Keeps one edit of every Service under way, and counts those that land within `period`.
    pub async fn edit_for(&self, services: &[Served], period: Range<Instant>) -> Result<usize> {
        let edit = async |service| {
            let mut landed = 0;
            while Instant::now() < period.end {
                self.edit(service).await?;
                landed += usize::from(period.contains(&Instant::now()));
            }
            anyhow::Ok(landed)
        };
        Ok(try_join_all(services.iter().map(edit)).await?.into_iter().sum())
    }

    /// Of the living replicas together.
    pub fn cpu_time(&self) -> Option<Duration> {
        self.world.living_replicas().iter().map(|replica| replica.cpu_time()).sum()
    }

    pub fn cpu_time_since(&self, earlier: Option<Duration>) -> Option<Duration> {
        self.cpu_time()?.checked_sub(earlier?)
    }

    /// Of the largest living replica.
    pub fn peak_memory_mib(&self) -> Option<f64> {
        self.world.living_replicas().iter().filter_map(|replica| replica.peak_memory_mib()).reduce(f64::max)
    }

    pub fn calls_since(&self, mark: usize) -> usize {
        self.world.cloud.mark() - mark
    }

    pub fn refused_calls(&self) -> usize {
        self.world.cloud.calls().iter().filter(|call| call.status == Some(429)).count()
    }
}

fn service_name(number: usize) -> String {
    format!("web-{number}")
}

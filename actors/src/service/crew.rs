//! When Service actors and the orphan finder are woken.

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Arc, time::Duration};

use opentelemetry::{
    propagation::TextMapPropagator,
    trace::{SpanContext, TraceContextExt},
};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use plan::{
    node::Node,
    service::{Service, hosts::Candidate},
    shard::Shard,
};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::{ServiceActor, orphans::OrphanFinder};
use crate::{
    Context,
    cluster::{self, Change},
    config,
    dispatch::Crew,
    reconcile::{Cause, Concurrency, Registry},
    supervise::vital_task,
};

const CONCURRENCY: usize = 128;
/// Node changes reach the Services when none has come for `QUIET`, or after `LONGEST_BURST`.
const QUIET: Duration = Duration::from_millis(120);
const LONGEST_BURST: Duration = Duration::from_secs(2);
/// The trace of a Node's initialisation is linked from changes to it for so long, in seconds.
const JOINING: i64 = 600;

pub(crate) struct Services {
    context: Arc<Context>,
    actors: Registry<ServiceActor>,
    orphan_finder: Registry<OrphanFinder>,
    burst: Rc<Burst>,
}

#[derive(Default)]
struct Burst {
    changed: Notify,
    links: RefCell<Vec<SpanContext>>,
}

impl Services {
    pub fn new(context: &Arc<Context>, config: &config::Services) -> Self {
        let concurrency = config.concurrency.map_or(Concurrency::PerPriority(CONCURRENCY), Concurrency::Exactly);
        let (actors, burst) = (Registry::new(context.clone(), concurrency), Rc::new(Burst::default()));
        vital_task("backend fan-out", fan_out(actors.clone(), burst.clone()));
        vital_task("EndpointSlice watch", follow_endpoints(context.clone(), actors.clone()));
        let orphan_finder = Registry::new(context.clone(), Concurrency::PerPriority(1));
        Self { context: context.clone(), actors, orphan_finder, burst }
    }
}

impl Crew for Services {
    fn tenures_changed(&mut self, gained: &dyn Fn(Shard) -> bool) {
        self.actors.prune();
        self.orphan_finder.prune();
        self.context.balancing.departed.retain(|key, _| self.actors.runs(key));
        for service in self.context.services.all() {
            if service.concerns(&self.context.config.policy) && gained(service.key.shard()) {
                // What a user is waiting for goes before the reads of a takeover.
                let is_awaited = service.ingress.is_empty() || !service.wants_balancer(&self.context.config.policy);
                self.actors.wake(&service.key, if is_awaited { Cause::Edit } else { Cause::Takeover }, &[]);
            }
        }
        if gained(Shard::ORPHAN_FINDER) {
            self.orphan_finder.wake(&(), Cause::Timer, &[]);
        }
    }

    fn node_changed(&mut self, change: &Change<Node>) {
        let candidate = |node| Candidate::of(node, &self.context.config.policy);
        let (before, after, node) = match change {
            Change::Added(node) => (None, candidate(node), Some(node)),
            Change::Changed { old, new } => (candidate(old), candidate(new), Some(new)),
            Change::Removed(node) => (candidate(node), None, None),
        };
        if before != after {
            self.context.balancing.forget_candidates();
            self.burst.links.borrow_mut().extend(node.and_then(|node| join_trace(node)));
            self.burst.changed.notify_one();
        }
    }

    fn service_changed(&mut self, change: &Change<Service>) {
        let (service, cause) = match change {
            Change::Changed { old, new } if old.asks_the_same_as(new) => (new, Cause::Echo),
            Change::Added(service) | Change::Changed { new: service, .. } => (service, Cause::Edit),
            Change::Removed(service) => {
                self.context.balancing.followers.retain(|_, key| *key != service.key);
                if !self.actors.runs(&service.key) {
                    return;
                }
                self.context.balancing.departed.insert(service.key.clone(), service.clone());
                (service, Cause::Edit)
            }
        };
        if service.concerns(&self.context.config.policy) || self.actors.runs(&service.key) {
            self.actors.wake(&service.key, cause, &[]);
        }
    }
}

fn join_trace(node: &Node) -> Option<SpanContext> {
    let is_joining = k8s_openapi::jiff::Timestamp::now().as_second() - node.created < JOINING;
    let header = node.annotations.traceparent.as_deref().filter(|_| is_joining)?;
    let carrier = HashMap::from([("traceparent".to_owned(), header.to_owned())]);
    let context = TraceContextPropagator::new().extract_with_context(&opentelemetry::Context::new(), &carrier);
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

async fn fan_out(actors: Registry<ServiceActor>, burst: Rc<Burst>) {
    loop {
        burst.changed.notified().await;
        let end = Instant::now() + LONGEST_BURST;
        while Instant::now() < end && timeout(QUIET, burst.changed.notified()).await.is_ok() {}
        let mut links = burst.links.take();
        links.dedup();
        actors.wake_all(Cause::Backends, &links);
    }
}

async fn follow_endpoints(context: Arc<Context>, actors: Registry<ServiceActor>) {
    let common = &context.balancing;
    common.slices_wanted.notified().await;
    let mut changes = common.slices.changes();
    let wake = async {
        while let Some(Change::Added(slice) | Change::Changed { new: slice, .. } | Change::Removed(slice)) =
            changes.recv().await
        {
            let follower =
                common.followers.get(&(slice.namespace.clone(), slice.service.clone())).map(|key| key.clone());
            if let Some(key) = follower.filter(|key| actors.runs(key)) {
                actors.wake(&key, Cause::Backends, &[]);
            }
        }
    };
    tokio::join!(cluster::watch(&context.cluster, &common.slices), wake);
}

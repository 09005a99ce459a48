//! The route controller: keeps each Node's pod CIDRs on the VPC interface of its instance.

mod actor;
mod ranges;

use std::{collections::HashMap, sync::Arc, time::Duration};

use linode::InstanceId;
use plan::{
    inventory::{Answer, Question, Sighting, Who},
    node::Node,
    route::{Ledger, Plan},
    shard::Shard,
};
use tokio::time::Instant;

use self::actor::RouteActor;
use crate::{
    Context, Error,
    cluster::Change,
    dispatch::Crew,
    gateway::Priority,
    lock,
    reconcile::{Cause, Concurrency, Registry},
};

/// So many writes can share one read.
const CONCURRENCY: usize = 512;

struct RouteCrew {
    context: Arc<Context>,
    actors: Registry<RouteActor>,
}

/// `None` unless the route controller runs.
pub(crate) fn crew(context: &Arc<Context>) -> Option<Box<dyn Crew>> {
    context.config.routes.as_ref()?;
    *lock(&context.routes) = ledger_of(context);
    let actors = Registry::new(context.clone(), Concurrency::PerPriority(CONCURRENCY));
    Some(Box::new(RouteCrew { context: context.clone(), actors }))
}

fn ledger_of(context: &Context) -> Ledger {
    let mut ledger = Ledger::default();
    context.nodes.all().iter().for_each(|node| _ = ledger.admit(node));
    ledger
}

impl RouteCrew {
    fn admit(&self, node: &Node) {
        let in_the_way = lock(&self.context.routes).admit(node);
        let wanted_here = node.known_instance().map(|_| &node.name);
        in_the_way.iter().chain(wanted_here).for_each(|name| self.actors.wake(name, Cause::Join, &[]));
    }

    fn release(&self, node: &Node) {
        let writer = lock(&self.context.routes).release(node, Instant::now().into_std());
        [&writer, &node.name].into_iter().for_each(|name| self.actors.wake(name, Cause::Edit, &[]));
    }
}

impl Crew for RouteCrew {
    fn tenures_changed(&mut self, gained: &dyn Fn(Shard) -> bool) {
        self.actors.prune();
        lock(&self.context.routes).forget_old(Instant::now().into_std());
        for node in self.context.nodes.all().iter().filter(|node| gained(node.shard())) {
            let is_routed = node.network_unavailable == Some(false);
            self.actors.wake(&node.name, if is_routed { Cause::Takeover } else { Cause::Join }, &[]);
        }
        let writers = lock(&self.context.routes).writers();
        for name in writers.iter().filter(|name| gained(Shard::of("", name))) {
            self.actors.wake(name, Cause::Takeover, &[]);
        }
    }

    fn node_changed(&mut self, change: &Change<Node>) {
        match change {
            Change::Added(node) => self.admit(node),
            Change::Removed(node) => self.release(node),
            Change::Changed { old, new } => {
                let (former, instance) = (old.known_instance(), new.known_instance());
                if former.is_some() && instance.is_some() && former != instance {
                    self.release(old);
                }
                if former != instance || old.pod_cidrs != new.pod_cidrs {
                    self.admit(new);
                } else if old.network_unavailable != new.network_unavailable && new.network_unavailable != Some(false) {
                    self.actors.wake(&new.name, Cause::Echo, &[]);
                }
            }
        }
    }
}

/// `None` if the instance is not listed, or has no address in a configured subnet.
async fn look(
    context: &Context,
    instance: InstanceId,
    after: Instant,
    crowd: bool,
    priority: Priority,
) -> Result<Option<Sighting>, Error> {
    let question = Question { who: Who::Id(instance), after: after.into_std(), interfaces_only: true, crowd };
    Ok(match context.inventory.ask(question, priority).await? {
        Answer::Found(sighting) => Some(sighting),
        Answer::OutsideVpc(_) | Answer::Unlisted(_) => None,
    })
}

fn before(moment: Instant, span: Duration) -> Instant {
    moment.checked_sub(span).unwrap_or(moment)
}

/// Writes nothing. Returns a line for each change by the Node's name, from reads begun at or after `after`.
pub(crate) async fn preview(context: &Context, after: Instant) -> Result<HashMap<Arc<str>, Vec<String>>, Error> {
    let (ledger, mut changes) = (ledger_of(context), HashMap::new());
    let Some(settings) = &context.config.routes else { return Ok(changes) };
    for node in context.nodes.all() {
        let Ok(seen) = crate::node::find_instance(context, &node, after, true, Priority::Edit).await? else { continue };
        let wanted: Vec<_> = node.ipv4_pod_cidrs().collect();
        let plan = Plan::new(seen.instance.id, &seen.interfaces, &wanted, &settings.cluster_cidrs, &ledger);
        let mut lines = plan.describe();
        if !node.pod_cidrs.is_empty() && plan.homeless.is_empty() && node.network_unavailable != Some(false) {
            lines.push("set NetworkUnavailable to False".into());
        }
        changes.insert(node.name.clone(), lines);
    }
    Ok(changes)
}

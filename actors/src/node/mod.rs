//! The Node controller: initialisation, addresses, metadata and lifecycle.

mod actor;
mod arrivals;
mod departure;
mod write;

use std::sync::Arc;

use plan::{
    inventory::{Question, Sighting},
    node::{self, Changes, Duties, Node, Unmatched},
    shard::Shard,
};
use tokio::time::Instant;

pub(crate) use self::arrivals::Arrivals;
use self::{actor::NodeActor, departure::Fate};
use crate::{
    Context, Error,
    cluster::Change,
    dispatch::Crew,
    gateway::Priority,
    lock,
    reconcile::{Cause, Concurrency, Registry},
};

const NODE_CONTROLLER: &str = "cloud-node-controller";
const LIFECYCLE_CONTROLLER: &str = "cloud-node-lifecycle-controller";
/// Enough for a burst of joins to make a full listing the cheapest read, which then serves them all.
const CONCURRENCY: usize = 512;

pub(crate) struct NodeCrew {
    context: Arc<Context>,
    actors: Registry<NodeActor>,
}

impl NodeCrew {
    pub fn new(context: &Arc<Context>) -> Self {
        let concurrency = context.config.nodes.concurrency;
        let concurrency = concurrency.map_or(Concurrency::PerPriority(CONCURRENCY), Concurrency::Exactly);
        context.nodes.all().iter().for_each(|node| lock(&context.arrivals).see(node));
        Self { context: context.clone(), actors: Registry::new(context.clone(), concurrency) }
    }
}

impl Crew for NodeCrew {
    fn tenures_changed(&mut self, gained: &dyn Fn(Shard) -> bool) {
        self.actors.prune();
        for node in self.context.nodes.all().iter().filter(|node| gained(node.shard())) {
            self.actors.wake(&node.name, if node.is_uninitialized() { Cause::Join } else { Cause::Takeover }, &[]);
        }
    }

    fn node_changed(&mut self, change: &Change<Node>) {
        match change {
            Change::Added(node) | Change::Changed { new: node, .. } => lock(&self.context.arrivals).see(node),
            Change::Removed(node) => lock(&self.context.arrivals).forget(node),
        }
        let (node, cause) = match change {
            Change::Added(node) => (node, Some(Cause::Join)),
            Change::Removed(node) => (node, Some(Cause::Repair)),
            Change::Changed { old, new } => (new, cause_of(old, new)),
        };
        if let Some(cause) = cause {
            self.actors.wake(&node.name, cause, &[]);
        }
    }
}

fn cause_of(old: &Node, new: &Node) -> Option<Cause> {
    if new.is_uninitialized() && !old.is_uninitialized() {
        Some(Cause::Join)
    } else if old.ready != new.ready || old.annotations.provided_ip != new.annotations.provided_ip {
        Some(Cause::Edit)
    } else {
        let same = (&old.labels, &old.annotations, &old.provider_id)
            == (&new.labels, &new.annotations, &new.provider_id)
            && (&old.taints, &old.addresses) == (&new.taints, &new.addresses);
        (!same).then_some(Cause::Echo)
    }
}

/// Finds the Node's instance in reads begun at or after `after`.
pub(crate) async fn find_instance(
    context: &Context,
    node: &Node,
    after: Instant,
    crowd: bool,
    priority: Priority,
) -> Result<Result<Sighting, Unmatched>, Error> {
    let who = match node::who(node) {
        Ok(who) => who,
        Err(unmatched) => return Ok(Err(unmatched)),
    };
    let question = Question { who, after: after.into_std(), interfaces_only: false, crowd };
    let answer = context.inventory.ask(question, priority).await?;
    Ok(node::choose(node, answer, &context.inventory.rules, || context.nodes.all()))
}

/// What the controller would do to one Node.
#[derive(Debug, Default)]
pub struct Preview {
    pub changes: Vec<String>,
    /// Why it matches no Linode, or why its addresses cannot be set.
    pub problem: Option<String>,
}

/// Writes nothing. Give every Node the same `after`, and one listing serves them all.
pub async fn preview(context: &Context, node: &Node, after: Instant) -> Result<Preview, Error> {
    let settings = &context.config.nodes;
    let found = find_instance(context, node, after, true, Priority::Edit).await?;
    let duties =
        Duties { initialise: settings.initialise, sync_addresses: settings.initialise, lifecycle: settings.lifecycle };
    let changes = Changes::plan(node, found.as_ref().ok(), &context.inventory.rules, duties);
    let mut preview = Preview { changes: changes.describe(node), problem: changes.problem.map(|it| it.to_string()) };
    if let Err(unmatched) = found {
        match departure::fate(context, &context.gateway.reader(Priority::Edit), node, &unmatched).await? {
            Fate::Gone(id) => preview.changes.push(format!("delete the Node: it is not Ready and Linode {id} is gone")),
            Fate::Stays(why) => preview.problem = Some(format!("matches no Linode: {why}")),
        }
    }
    Ok(preview)
}

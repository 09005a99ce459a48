//! Turns changes in the stores and in ownership into wake-ups.

use std::sync::Arc;

use plan::{node::Node, service::Service, shard::Shard};

use crate::{Context, cluster::Change, supervise::vital_task};

/// The actors of one controller, and the rules for waking them. All methods run on the main thread and return at once.
pub(crate) trait Crew {
    /// Stops the actors whose tenure has ended, and starts those of the shards for which `gained` holds.
    fn tenures_changed(&mut self, gained: &dyn Fn(Shard) -> bool);

    fn node_changed(&mut self, _: &Change<Node>) {}

    fn service_changed(&mut self, _: &Change<Service>) {}
}

/// Call it once the stores have synced.
pub(crate) fn start(context: &Arc<Context>, mut crews: Vec<Box<dyn Crew>>) {
    let (mut nodes, mut services) = (context.nodes.changes(), context.services.changes());
    let mut tenures = context.ownership.tenures();
    tenures.mark_changed();
    vital_task("dispatcher", async move {
        let mut known = [const { None }; Shard::COUNT];
        loop {
            tokio::select! {
                biased;
                Ok(()) = tenures.changed() => {
                    let former = std::mem::replace(&mut known, tenures.borrow_and_update().clone());
                    let gained = |shard: Shard| known[shard.index()].is_some() && known[shard.index()] != former[shard.index()];
                    crews.iter_mut().for_each(|crew| crew.tenures_changed(&gained));
                }
                Some(change) = services.recv() => crews.iter_mut().for_each(|crew| crew.service_changed(&change)),
                Some(change) = nodes.recv() => crews.iter_mut().for_each(|crew| crew.node_changed(&change)),
                else => return,
            }
        }
    });
}

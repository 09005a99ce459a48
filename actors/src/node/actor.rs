//! The actor of one Node. It decides when the instance has to be looked at again.

use std::{sync::Arc, time::Duration};

use plan::{
    inventory::Sighting,
    node::{Changes, Duties, Node, Unmatched},
    shard::Shard,
};
use tokio::time::Instant;
use tracing::Span;

use super::{
    LIFECYCLE_CONTROLLER, NODE_CONTROLLER,
    departure::{self, Fate},
    find_instance, write,
};
use crate::{
    Error, OrGone,
    cluster::Versioned,
    delays::Delays,
    lock, metrics,
    reconcile::{Cause, Next, Pass, Reconciler, Subject, child_span},
    warned::{Source, Warned},
};

const UNMATCHED: Source = (NODE_CONTROLLER, "LinodeNotMatched");
const BAD_ADDRESSES: Source = (NODE_CONTROLLER, "InvalidNodeAddresses");
const LOOKUP_FAILED: Source = (NODE_CONTROLLER, "LinodeLookupFailed");
const DELETE_FAILED: Source = (LIFECYCLE_CONTROLLER, "DeletingNodeFailed");

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(120);
/// So many retries get a read of their own, for an instance that the listings are slow to show.
const EAGER_RETRIES: u32 = 2;

#[derive(Default)]
pub(super) struct NodeActor {
    name: Arc<str>,
    uid: Box<str>,
    seen: Option<Sighting>,
    /// `None` until the first look.
    due: Option<Due>,
    /// As it was when the addresses were last synced.
    provided_ip: Option<Box<str>>,
    stuck: Option<Box<Stuck>>,
    warned: Warned,
}

#[derive(Clone, Copy)]
struct Due {
    addresses: Instant,
    metadata: Instant,
}

/// The Node has no instance or no valid addresses.
struct Stuck {
    node: Arc<Node>,
    retries: u32,
    delays: Delays,
    delay: Duration,
    until: Instant,
}

impl Stuck {
    /// Whether the Node has changed in a way that could end the trouble, or make it matter more.
    fn is_outdated(&self, node: &Node) -> bool {
        let old = &self.node;
        (&old.provider_id, &old.annotations.provided_ip, &old.addresses, old.ready, old.is_uninitialized())
            != (&node.provider_id, &node.annotations.provided_ip, &node.addresses, node.ready, node.is_uninitialized())
    }
}

impl Reconciler for NodeActor {
    type Key = Arc<str>;
    const KIND: &'static str = "node";

    fn new(name: &Arc<str>) -> Self {
        Self { name: name.clone(), ..Self::default() }
    }

    fn shard(name: &Arc<str>) -> Shard {
        Shard::of("", name)
    }

    fn subject(name: &Arc<str>) -> Subject<'_> {
        Subject { node: Some(name), ..Subject::default() }
    }

    async fn reconcile(&mut self, pass: &Pass) -> Result<Next, Error> {
        let Some(mut node) = pass.context.nodes.get(&self.name) else { return Ok(Next::Done) };
        if self.uid != node.uid {
            *self = Self { uid: node.uid.clone(), ..Self::new(&self.name) };
        }
        match Box::pin(self.serve(pass, &mut node)).await {
            // The watch has yet to show that the Node is gone.
            Err(error) if error.kube_status() == Some(404) => Ok(Next::Idle),
            other => other.map(|()| self.next(pass, &node)),
        }
    }
}

impl NodeActor {
    async fn serve(&mut self, pass: &Pass, node: &mut Versioned<Node>) -> Result<(), Error> {
        let (context, now) = (&pass.context, Instant::now());
        let (settings, rules) = (&context.config.nodes, &context.inventory.rules);
        let mut duties =
            Duties { initialise: settings.initialise, sync_addresses: false, lifecycle: settings.lifecycle };
        // This much must not wait for the Linode API.
        write::apply(pass, node, Changes::plan(node, None, rules, duties)).await?;

        self.seen.take_if(|seen| node.instance_id().is_some_and(|id| id != seen.instance.id));
        let addresses_due = self.due.is_none_or(|due| due.addresses <= now);
        let periodic = addresses_due || self.due.is_some_and(|due| due.metadata <= now);
        let ip_changed = self.provided_ip != node.annotations.provided_ip;
        let has_reason = match &self.stuck {
            Some(stuck) => stuck.is_outdated(node) || (stuck.until <= now && is_pressing(pass, node)),
            None => {
                let watched = settings.lifecycle && !node.ready && pass.cause != Cause::Echo;
                self.seen.is_none() || ip_changed || watched || is_joining(pass, node)
            }
        };
        if !periodic && !has_reason {
            // Puts back a label or an annotation that someone removed. The status in the cache may be old.
            let seen = self.seen.as_ref().filter(|_| self.stuck.is_none());
            let duties = Duties { lifecycle: false, ..duties };
            return write::apply(pass, node, Changes::plan(node, seen, rules, duties)).await;
        }

        duties.sync_addresses = settings.initialise && (addresses_due || ip_changed || self.stuck.is_some());
        let provided_ip = node.annotations.provided_ip.clone();
        let trouble = match self.look(pass, node, periodic, ip_changed).await? {
            Ok(seen) => {
                Span::current().record("linode.instance.id", seen.instance.id.0 as i64);
                let changes = child_span!("plan").in_scope(|| Changes::plan(node, Some(&seen), rules, duties));
                let problem = changes.problem.as_ref().map(|problem| (BAD_ADDRESSES, problem.to_string()));
                write::apply(pass, node, changes).await?;
                problem
            }
            Err(unmatched) => self.without_instance(pass, node, &unmatched).await?,
        };
        self.provided_ip = provided_ip;
        let addresses = self.due.map(|due| due.addresses).filter(|_| !addresses_due);
        self.due = Some(Due {
            addresses: addresses.unwrap_or_else(|| context.next_tick(settings.address_period)),
            metadata: context.next_tick(settings.metadata_ttl),
        });
        self.settle(pass, node, trouble);
        Ok(())
    }

    async fn look(
        &mut self,
        pass: &Pass,
        node: &Node,
        periodic: bool,
        ip_changed: bool,
    ) -> Result<Result<Sighting, Unmatched>, Error> {
        let ttl = pass.context.config.nodes.instance_ttl;
        let tolerance = match &self.stuck {
            Some(stuck) if stuck.retries < EAGER_RETRIES || ip_changed => Duration::ZERO,
            Some(stuck) => ttl.max(stuck.delay / 2),
            // An older read may show the instance that had this name before.
            None if self.seen.is_none() && (node.provider_id.is_none() || pass.cause == Cause::Join) => {
                lock(&pass.context.arrivals).waited(node, pass.woken).min(ttl)
            }
            None if ip_changed && self.due.is_some() => Duration::ZERO,
            None => ttl,
        };
        let after = pass.woken.checked_sub(tolerance).unwrap_or(pass.woken);
        let cached = self.seen.clone().filter(|seen| seen.at >= after.into_std());
        metrics::count_lookup("node", cached.is_some());
        if let Some(seen) = cached {
            return Ok(Ok(seen));
        }
        let crowd = periodic && (self.due.is_some() || pass.cause >= Cause::Takeover);
        let find = |after| pass.wait(find_instance(&pass.context, node, after, crowd, pass.linode.priority()));
        let mut found = find(after).await;
        if matches!(found, Ok(Err(_))) && self.stuck.is_none() && after < pass.woken {
            found = find(pass.woken).await;
        }
        match &found {
            Ok(found) => self.seen = found.as_ref().ok().cloned(),
            Err(error) if is_joining(pass, node) && !error.is_interruption() => {
                self.warned.warn(
                    pass,
                    node.into(),
                    LOOKUP_FAILED,
                    format!("cannot look up the Node's Linode: {error}"),
                );
            }
            Err(_) => {}
        }
        found
    }

    async fn without_instance(
        &mut self,
        pass: &Pass,
        node: &Node,
        unmatched: &Unmatched,
    ) -> Result<Option<(Source, String)>, Error> {
        match departure::fate(&pass.context, &pass.linode, node, unmatched).await? {
            Fate::Stays(why) => Ok(Some((UNMATCHED, why))),
            Fate::Gone(id) => {
                let deleted = departure::delete(pass, node, id).await.or_gone();
                if let Some(error) = deleted.as_ref().err().filter(|error| !error.is_interruption()) {
                    self.warned.warn(pass, node.into(), DELETE_FAILED, error.to_string());
                }
                deleted.map(|_| None)
            }
        }
    }

    fn settle(&mut self, pass: &Pass, node: &Versioned<Node>, trouble: Option<(Source, String)>) {
        let former = self.stuck.take().filter(|stuck| !stuck.is_outdated(node));
        let Some((source, message)) = trouble else { return self.warned.clear() };
        self.warned.warn(pass, (&**node).into(), source, message);
        let (retries, mut delays) =
            former.map_or_else(|| (0, Delays::doubling(FIRST_RETRY, LONGEST_RETRY)), |it| (it.retries + 1, it.delays));
        let delay = delays.advance();
        let until = Instant::now() + delay;
        self.stuck = Some(Box::new(Stuck { node: node.object.clone(), retries, delays, delay, until }));
    }

    fn next(&self, pass: &Pass, node: &Node) -> Next {
        let settings = &pass.context.config.nodes;
        let sooner = match &self.stuck {
            Some(stuck) => is_pressing(pass, node).then_some((stuck.until, Cause::Repair)),
            None if settings.lifecycle && !node.ready => {
                Some((pass.context.next_tick(settings.monitor_period), Cause::Timer))
            }
            None => None,
        };
        let periodic = self.due.map(|due| (due.addresses.min(due.metadata), Cause::Timer));
        sooner.into_iter().chain(periodic).min().map_or(Next::Idle, |(at, cause)| Next::At(at, cause))
    }
}

fn is_joining(pass: &Pass, node: &Node) -> bool {
    pass.context.config.nodes.initialise && node.is_uninitialized()
}

/// Whether a Node in trouble is worth more than the periodic checks. One of another provider is not.
fn is_pressing(pass: &Pass, node: &Node) -> bool {
    is_joining(pass, node) || departure::watched_instance(&pass.context, node).is_some()
}

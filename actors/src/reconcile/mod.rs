//! The reconcile loop that all per-object and per-fleet actors share.

mod inbox;
mod registry;
#[cfg(test)]
mod tests;
mod worker;

use std::{fmt::Debug, hash::Hash, sync::Arc};

use plan::shard::Shard;
use tokio::time::Instant;

pub use self::{
    inbox::{Cause, Inbox},
    registry::{Concurrency, Registry},
};
use crate::{Context, Error, cluster::Writer, gateway::Caller, ownership::Fence};

/// A span under the current one. Under an idle check, which has none, there is none either.
macro_rules! child_span {
    ($($span:tt)*) => {
        if tracing::Span::current().is_none() { tracing::Span::none() } else { tracing::info_span!($($span)*) }
    };
}
pub(crate) use child_span;

/// The state and the logic of one actor. The state lasts for one tenure of the shard, and is dropped after a panic or
/// a hang, so it can hold caches only.
pub trait Reconciler: Sized + Unpin + 'static {
    type Key: Clone + Debug + Eq + Hash + Unpin + 'static;
    /// The `kind` in metrics and spans.
    const KIND: &'static str;

    fn new(key: &Self::Key) -> Self;

    fn shard(key: &Self::Key) -> Shard;

    /// What the reconcile's span is about.
    fn subject(_: &Self::Key) -> Subject<'_> {
        Subject::default()
    }

    /// Runs once at a time. It may be dropped at any `await`. An error has it repeated, with back-off, without end.
    fn reconcile(&mut self, pass: &Pass) -> impl Future<Output = Result<Next, Error>>;
}

#[derive(Default)]
pub struct Subject<'a> {
    pub node: Option<&'a str>,
    pub namespace: Option<&'a str>,
    pub service: Option<&'a str>,
}

/// What follows a reconcile, unless the actor is woken sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Idle,
    At(Instant, Cause),
    /// The object is gone: the actor stops.
    Done,
}

/// One run of a reconciler, and its only way to the outside.
pub struct Pass {
    pub context: Arc<Context>,
    /// The most urgent of the causes that were coalesced.
    pub cause: Cause,
    /// When the first of them arose.
    pub woken: Instant,
    pub fence: Fence,
    pub linode: Caller,
    pub kube: Writer,
}

impl Pass {
    /// Awaits something that has a time limit of its own, such as another actor, without counting as a hang.
    /// A more urgent cause ends the wait with [`Error::Overtaken`].
    pub async fn wait<T>(&self, wait: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.linode.waiting(self.linode.priority(), wait).await?
    }
}

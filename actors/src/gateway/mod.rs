//! The way to the Linode API: every call waits for its turn at the rate-limit actor, then passes the fence.

mod caller;
mod probe;
mod queue;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use actix::Addr;
use linode::RateClass;
pub use plan::budget::Priority;
use plan::{budget::Bucket, shard::Shard};
use tokio::{
    sync::{Notify, Semaphore},
    time::Instant,
};

pub use self::{caller::Caller, queue::Turn};
use crate::{
    config::{Rate, Retry},
    lock,
    ownership::Ownership,
    supervise,
};

const MOST_IN_FLIGHT: usize = 64;

/// Cheap to clone.
#[derive(Clone)]
pub struct Gateway {
    queue: Addr<queue::Queue>,
    shared: Arc<Shared>,
}

struct Shared {
    client: linode::Client,
    retry: Retry,
    ownership: Arc<Ownership>,
    /// Spent by the rate-limit actor alone.
    buckets: Mutex<BTreeMap<RateClass, Bucket>>,
    began: Instant,
    connections: Semaphore,
    /// Rung when a call got no answer.
    silence: Notify,
}

impl Shared {
    /// A replica without shards, such as the `plan` subcommand, still reads at a modest rate.
    fn share(&self) -> f64 {
        let share = self.ownership.share();
        if share * (Shard::COUNT as f64) < 1.0 { 0.5 } else { share }
    }

    /// Brings the bucket up to date on the shards first. The gauges do that for an idle replica.
    fn with_bucket<T>(&self, class: RateClass, act: impl FnOnce(&mut Bucket, Duration) -> T) -> T {
        let (held, now) = (self.ownership.share(), self.began.elapsed());
        let mut buckets = lock(&self.buckets);
        let bucket = buckets.entry(class).or_insert_with(|| Bucket::new(class));
        bucket.hold(held, now);
        act(bucket, now)
    }
}

impl Gateway {
    pub fn start(client: linode::Client, cap: Option<Rate>, retry: Retry, ownership: Arc<Ownership>) -> Self {
        let shared = Arc::new(Shared {
            client,
            retry,
            ownership,
            buckets: Mutex::default(),
            began: Instant::now(),
            connections: Semaphore::new(MOST_IN_FLIGHT),
            silence: Notify::new(),
        });
        supervise::vital_task("Linode probe", probe::watch_reachability(shared.clone()));
        Self { queue: supervise::vital(queue::Queue::new(shared.clone(), cap)), shared }
    }

    /// A caller that can only read.
    pub fn reader(&self, priority: Priority) -> Caller {
        Caller::new(self.clone(), priority)
    }

    pub fn request_timeout(&self) -> Duration {
        self.shared.client.timeout()
    }

    /// The time between lists that this replica's allowance can keep up.
    pub fn list_pace(&self) -> Duration {
        self.shared.with_bucket(RateClass::List, |bucket, now| bucket.pace(self.shared.share(), now))
    }

    /// The lists a second that the whole account may make.
    pub fn list_rate(&self) -> f64 {
        self.shared.with_bucket(RateClass::List, |bucket, _| bucket.rate())
    }
}

//! One listing that many actors share.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Mutex, time::Instant};

use crate::{Error, metrics};

/// A failure answers for this long, so that a crowd of callers does not repeat it one by one.
const FAILURE_LASTS: Duration = Duration::from_secs(2);

pub struct Listing<T> {
    name: &'static str,
    good: std::sync::Mutex<Option<(Instant, Arc<[T]>)>>,
    /// Held during a read. It keeps the last failure.
    reading: Mutex<Option<(Instant, Error)>>,
}

impl<T> Listing<T> {
    pub fn new(name: &'static str) -> Self {
        Self { name, good: std::sync::Mutex::new(None), reading: Mutex::new(None) }
    }

    /// The items, from a read begun at most `max_age` ago. One caller reads at a time, and the others use its result.
    pub async fn get(
        &self,
        max_age: Duration,
        read: impl Future<Output = Result<Vec<T>, Error>>,
    ) -> Result<Arc<[T]>, Error> {
        let asked = Instant::now();
        let cached = || crate::lock(&self.good).clone().filter(|(at, _)| asked.duration_since(*at) <= max_age);
        metrics::count_lookup(self.name, cached().is_some());
        if let Some((_, items)) = cached() {
            return Ok(items);
        }
        let mut failure = self.reading.lock().await;
        if let Some((_, items)) = cached() {
            return Ok(items);
        } else if let Some((_, error)) = failure.as_ref().filter(|(at, _)| at.elapsed() < FAILURE_LASTS) {
            return Err(error.clone());
        }
        let began = Instant::now();
        let result = Box::pin(read).await.map(Arc::<[T]>::from);
        match &result {
            Ok(items) => *crate::lock(&self.good) = Some((began, items.clone())),
            Err(error) if !error.is_interruption() => *failure = Some((Instant::now(), error.clone())),
            Err(_) => {}
        }
        result
    }
}

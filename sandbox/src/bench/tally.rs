//! Counts objects through a watch, so that waiting for thousands of them puts no load on the API server.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Config, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use crate::host::background::Task;
use crate::lock;

/// The names of the objects that pass each of `N` tests.
pub struct Tally<const N: usize> {
    passing: Arc<Mutex<[BTreeSet<String>; N]>>,
    _watch: Task,
}

impl<const N: usize> Tally<N> {
    pub fn watch<K>(api: Api<K>, tests: [fn(&K) -> bool; N]) -> Self
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let passing = Arc::new(Mutex::new(tests.map(|_| BTreeSet::new())));
        let shared = passing.clone();
        let follow = watcher(api, Config::default()).default_backoff().for_each(move |event| {
            for (names, test) in lock(&shared).iter_mut().zip(tests) {
                match &event {
                    Ok(Event::Init) => names.clear(),
                    Ok(Event::Apply(object) | Event::InitApply(object)) if test(object) => {
                        names.insert(object.name_any());
                    }
                    Ok(Event::Apply(object) | Event::Delete(object)) => _ = names.remove(&object.name_any()),
                    _ => {}
                }
            }
            std::future::ready(())
        });
        Self { passing, _watch: Task::spawn(follow) }
    }

    pub fn counts(&self) -> [usize; N] {
        lock(&self.passing).each_ref().map(BTreeSet::len)
    }
}

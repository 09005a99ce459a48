//! Lists and watches one kind of object.

use std::{collections::HashSet, pin::pin, time::Duration};

use futures::StreamExt;
use kube::{
    Api,
    runtime::watcher::{self, Event},
};
use serde::Deserialize;
use tokio::time::sleep;

use super::{Cluster, Kind, Slim, Store, Version, Versioned};
use crate::{Error, delays::Delays};

/// A page is held whole, with every image name of every Node on it.
const PAGE_SIZE: u32 = 200;

/// Keeps `store` equal to the cluster, for ever.
pub async fn watch<T: Kind>(cluster: &Cluster, store: &Store<T>) {
    let config = watcher::Config::default().page_size(PAGE_SIZE);
    let mut events = pin!(watcher::watcher(Api::<Slim<T>>::all(cluster.client()), config));
    let mut delays = Delays::doubling(Duration::from_millis(200), Duration::from_secs(3));
    let (mut listed, mut newest, mut complained) = (HashSet::new(), Version::default(), false);
    while let Some(event) = events.next().await {
        let event = match event {
            Ok(event) => event,
            Err(error) => {
                if !std::mem::replace(&mut complained, true) {
                    let (resource, cause) = (T::PLURAL, root_cause(&error));
                    tracing::warn!(resource, cause, "cannot watch the Kubernetes API; trying again");
                }
                sleep(delays.advance()).await;
                continue;
            }
        };
        match event {
            Event::Init => {
                (listed, newest) = Default::default();
                continue;
            }
            Event::InitApply(Slim { item, .. }) => {
                listed.insert(item.key());
                newest = newest.max(item.version);
                // A copy ahead of the watch came from a write of ours, and may be newer than this page.
                let ahead = store.get(&item.key()).is_some_and(|known| Some(known.version) > store.seen());
                store.put(item, !ahead);
            }
            Event::InitDone => {
                store.keep_only(&std::mem::take(&mut listed));
                store.advance(newest);
            }
            Event::Apply(Slim { item, .. }) => {
                let version = item.version;
                store.put(item, false);
                store.advance(version);
            }
            Event::Delete(Slim { item, .. }) => {
                store.remove(&item.object);
                store.advance(item.version);
            }
        }
        delays.reset();
        complained = false;
    }
}

/// The client's own words for a failed connection do not say whether it was refused, timed out or failed in TLS.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

#[derive(Deserialize)]
#[serde(bound = "")]
struct Page<T: Kind> {
    metadata: PageMeta,
    items: Vec<Slim<T>>,
}

#[derive(Deserialize)]
struct PageMeta {
    #[serde(default, rename = "continue")]
    next: String,
}

/// Every object as it is now, from the API server and not from a store.
pub async fn list<T: Kind>(cluster: &Cluster) -> Result<Vec<Versioned<T>>, Error> {
    let mut items = Vec::new();
    visit_all(cluster, |item| items.push(item)).await.map(|()| items)
}

/// As [`list`], but only a page is held at a time.
pub(crate) async fn visit_all<T: Kind>(cluster: &Cluster, mut visit: impl FnMut(Versioned<T>)) -> Result<(), Error> {
    let mut next = String::new();
    loop {
        let token: String = url::form_urlencoded::byte_serialize(next.as_bytes()).collect();
        let page: Page<T> =
            cluster.read(T::LIST, format!("{}?limit={PAGE_SIZE}&continue={token}", T::collection())).await?;
        page.items.into_iter().for_each(|slim| visit(slim.item));
        next = page.metadata.next;
        if next.is_empty() {
            return Ok(());
        }
    }
}

impl<T: Kind> Store<T> {
    /// Fills the store once, for a run that watches nothing.
    pub async fn load(&self, cluster: &Cluster) -> Result<(), Error> {
        list(cluster).await?.into_iter().for_each(|item| self.put(item, true));
        self.advance(Version::default());
        Ok(())
    }
}

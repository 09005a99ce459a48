//! Tells the shard owner when a tick would have something to do. Nothing but speed depends on it.

use std::{collections::BTreeMap, pin::pin, rc::Rc, time::Duration};

use futures::StreamExt;
use kube::core::WatchEvent;
use plan::lease::Role;
use tokio::time::sleep;

use super::leases::Leases;

/// Calls `wake` for every change to the fleet's Leases but a plain renewal. It never returns.
pub async fn follow(leases: Rc<Leases>, pause: Duration, wake: impl Fn()) {
    let mut members = BTreeMap::new();
    loop {
        if let Ok(events) = leases.watch().await {
            let mut events = pin!(events);
            while let Some(Ok(event)) = events.next().await {
                let (WatchEvent::Added(lease) | WatchEvent::Modified(lease) | WatchEvent::Deleted(lease)) = event
                else {
                    continue;
                };
                let is_news = match leases.names().role(lease.name()) {
                    Some(Role::Shard(_)) => true,
                    Some(Role::Member(slot)) => members.insert(slot, lease.member()) != Some(lease.member()),
                    None => false,
                };
                if is_news {
                    wake();
                }
            }
        }
        sleep(pause).await;
    }
}

//! An address has no label, so only a note made beforehand can find one whose allocation went unanswered.

use std::{collections::BTreeSet, net::Ipv4Addr, sync::Arc};

use linode::InstanceId;
use serde::{Deserialize, Serialize};

use super::Pool;
use crate::service::ServiceKey;

const VERSION: u32 = 1;

/// An allocation that has begun and has no pool yet. Its JSON is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    v: u32,
    namespace: Arc<str>,
    name: Arc<str>,
    uid: Arc<str>,
    /// Unix seconds.
    pub began: i64,
    pub holder: InstanceId,
    before: BTreeSet<Ipv4Addr>,
    /// Once the API has named it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<Ipv4Addr>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// Its address is in a pool, or no longer on the holder.
    Done,
    /// No address has appeared, so far.
    NotLanded,
    Found(Ipv4Addr),
    /// Any of these may be another cluster's.
    Ambiguous(Vec<Ipv4Addr>),
}

impl Allocation {
    /// `before` is what the holder has just before the request.
    pub fn new(service: &ServiceKey, began: i64, holder: InstanceId, before: BTreeSet<Ipv4Addr>) -> Self {
        let ServiceKey { namespace, name, uid } = service.clone();
        Self { v: VERSION, namespace, name, uid, began, holder, before, address: None }
    }

    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str::<Self>(text).ok().filter(|allocation| allocation.v == VERSION)
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn service(&self) -> ServiceKey {
        ServiceKey { namespace: self.namespace.clone(), name: self.name.clone(), uid: self.uid.clone() }
    }

    /// `held` is what the holder has now.
    pub fn recover(&self, held: &BTreeSet<Ipv4Addr>, pools: &[Pool]) -> Recovery {
        let unpooled = held.iter().filter(|address| !pools.iter().any(|pool| pool.addresses.contains(address)));
        let (old, new): (Vec<Ipv4Addr>, Vec<Ipv4Addr>) = unpooled.partition(|address| self.before.contains(address));
        if let Some(address) = self.address {
            return if new.contains(&address) { Recovery::Found(address) } else { Recovery::Done };
        }
        let service = self.service();
        if pools.iter().any(|pool| pool.annotated && pool.serves(&service)) {
            return Recovery::Done;
        }
        // The holder has one address of its own. More that no pool names are the sign of another cluster.
        match new[..] {
            [] => Recovery::NotLanded,
            [address] if old.len() <= 1 => Recovery::Found(address),
            _ => Recovery::Ambiguous(new),
        }
    }
}

//! The labels and the tag that say whose a cloud resource is. All are stored in accounts, so none may change.

use std::{collections::BTreeSet, sync::Arc};

use super::ServiceKey;
use crate::hash;

pub const OWN_TAG_PREFIX: &str = "ccm:";
const MARK_DIGITS: usize = 12;

/// `ccm:` and the UID of the Service `default/kubernetes`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterTag(Arc<str>);

impl ClusterTag {
    pub fn new(cluster_uid: &str) -> Self {
        Self(format!("{OWN_TAG_PREFIX}{cluster_uid}").into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_in(&self, tags: &BTreeSet<String>) -> bool {
        tags.contains(self.as_str())
    }

    /// The tag of another cluster, on something that this one has not tagged.
    pub fn rival_in<'a>(&self, tags: &'a BTreeSet<String>) -> Option<&'a String> {
        let is_cluster_tag = |tag: &&String| tag.starts_with(OWN_TAG_PREFIX) && tag.len() == self.0.len();
        tags.iter().find(is_cluster_tag).filter(|_| !self.is_in(tags))
    }
}

/// Twelve hex digits that stand for one Service.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mark(String);

impl Mark {
    pub fn of(service: &ServiceKey) -> Self {
        Self(format!("{:012x}", hash::stable(&[service.uid.as_bytes()]) >> 16))
    }

    /// The end of a generated label. The Go CCM's have the same form.
    pub fn in_label(label: &str) -> Option<Self> {
        let (_, digits) = label.rsplit_once('-')?;
        let is_mark = digits.len() == MARK_DIGITS && digits.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
        is_mark.then(|| Self(digits.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// True under any prefix, which an operator may have changed since.
    pub fn is_on(&self, label: &str) -> bool {
        Self::in_label(label).as_ref() == Some(self)
    }

    pub fn balancer_label(&self, prefix: &str) -> String {
        format!("{prefix}-{}", self.0)
    }

    /// For when `taken` NodeBalancers that the Service has preserved, and others have adopted, carry its mark already.
    pub fn further_balancer_label(&self, prefix: &str, taken: usize) -> String {
        self.balancer_label(&format!("{}-{}", &prefix[..prefix.floor_char_boundary(16)], taken + 1))
    }

    /// A firewall's label may neither start with a symbol nor repeat one.
    pub fn firewall_label(&self, prefix: &str) -> String {
        let mut stem: Vec<char> = prefix.trim_matches(['-', '_']).chars().collect();
        stem.dedup_by(|a, b| a == b && !a.is_ascii_alphanumeric());
        self.balancer_label(&if stem.is_empty() { "ccm".into() } else { String::from_iter(stem) })
    }
}

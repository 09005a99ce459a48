//! Answers questions about instances from what has been read, or says what has to be read first.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Instant,
};

use ipnet::Ipv4Net;
use linode::{
    InstanceId,
    instances::Instance,
    vpcs::{Row, Vpc},
};

use super::{Interface, Target, VpcIpv6, attachment, shelf::Shelf};
use crate::{
    hash,
    node::{Clues, Rules, stem},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Who {
    Id(InstanceId),
    /// A Node without a Linode's id in `spec.providerID`.
    Unnamed(Clues),
    /// Asks for a full listing of the VPC rows, and is answered with no instance.
    Everyone,
}

#[derive(Clone, Debug)]
pub struct Question {
    pub who: Who,
    /// The reads behind the answer must have begun at or after this.
    pub after: Instant,
    /// Only the interfaces have to be that fresh, as for a route. An absence always has to be.
    pub interfaces_only: bool,
    /// Most actors are about to ask the same, so a full listing is the cheapest read.
    pub crowd: bool,
}

/// One instance, as it was seen.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub instance: Arc<Instance>,
    /// In the order of the configured VPCs. Empty without any.
    pub interfaces: Arc<[Interface]>,
    /// `None` if they could not be read, or were not asked for.
    pub ipv6: Option<Arc<[VpcIpv6]>>,
    /// When the oldest of the reads that were asked for began.
    pub at: Instant,
}

impl Sighting {
    pub fn vpc_ipv4(&self) -> impl Iterator<Item = Ipv4Addr> {
        self.interfaces.iter().flat_map(|interface| interface.addresses.iter().copied())
    }
}

#[derive(Clone, Debug)]
pub enum Answer {
    Found(Sighting),
    /// The instance has no address in a configured subnet.
    OutsideVpc(InstanceId),
    /// None is listed. These fit a weaker clue; see [`crate::node::choose`].
    Unlisted(Vec<Sighting>),
}

/// What keeps a question from being answered.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Need {
    /// Empty if the instance is fresh enough.
    pub instance: Vec<Target>,
    /// The VPC rows are needed: of this instance, or of whichever is found.
    pub rows: Option<Option<InstanceId>>,
    pub ipv6: bool,
    /// Only full listings will do.
    pub listing: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    /// A hash of the label's stem in lower case.
    Name(u64),
    Address(Ipv4Addr),
}

impl Key {
    fn name(name: &str) -> Self {
        Self::Name(hash::stable(&[stem(name).to_ascii_lowercase().as_bytes()]))
    }
}

pub struct Catalog {
    rules: Rules,
    pub(super) instances: Shelf<Instance>,
    pub(super) interfaces: Shelf<[Interface]>,
    ipv6: Shelf<[VpcIpv6]>,
    ipv6_failed: Option<Instant>,
    /// May hold more than is true, until the next full listing. Every hit is checked.
    index: BTreeSet<(Key, InstanceId)>,
}

impl Catalog {
    pub fn new(rules: Rules) -> Self {
        let (instances, interfaces, ipv6) = Default::default();
        Self { rules, instances, interfaces, ipv6, ipv6_failed: None, index: BTreeSet::new() }
    }

    /// `whole` says that this is a full listing, which the API has narrowed to the tag.
    pub fn take_instances(&mut self, at: Instant, whole: bool, instances: Vec<Instance>) {
        let length = instances.len();
        for mut instance in instances {
            // The API may read the filter more loosely than this; a miss here leads to a full listing, where it decides.
            let fits = |tag: &String, wanted: &String| {
                tag == wanted || (whole && tag.to_lowercase().contains(&wanted.to_lowercase()))
            };
            if self.rules.tag.as_ref().is_none_or(|wanted| instance.tags.iter().any(|tag| fits(tag, wanted))) {
                instance.tags = Vec::new();
                self.index.extend(instance_keys(instance.id, &instance));
                self.instances.put(instance.id, at, Arc::new(instance));
            }
        }
        if whole {
            self.instances.end_listing(at, length);
            let of_instances = self.instances.iter().flat_map(|(id, it)| instance_keys(id, it));
            self.index = of_instances.chain(self.interfaces.iter().flat_map(|(id, it)| vpc_keys(id, it))).collect();
        }
    }

    /// A read that is not `whole` says nothing of an instance that it lacks.
    pub fn take_rows(&mut self, at: Instant, whole: bool, vpcs: &[Vpc], rows: &[Row]) {
        for (id, interfaces) in attachment::interfaces(vpcs, rows) {
            self.index.extend(vpc_keys(id, &interfaces));
            self.interfaces.put(id, at, interfaces.into());
        }
        if whole {
            self.interfaces.end_listing(at, rows.len());
        }
    }

    /// `of` is `None` for a full listing.
    pub fn take_ipv6_rows(&mut self, at: Instant, of: Option<&[InstanceId]>, vpcs: &[Vpc], rows: &[Row]) {
        of.into_iter().flatten().for_each(|id| self.ipv6.put(*id, at, Arc::default()));
        attachment::ipv6_addresses(vpcs, rows).into_iter().for_each(|(id, list)| self.ipv6.put(id, at, list.into()));
        if of.is_none() {
            self.ipv6.end_listing(at, rows.len());
        }
    }

    /// Questions are then answered without IPv6 addresses rather than not at all.
    pub fn ipv6_failed(&mut self, at: Instant) {
        self.ipv6_failed = self.ipv6_failed.max(Some(at));
    }

    pub fn answer(&self, question: &Question) -> Result<Answer, Need> {
        let is_fresh = |at: Option<Instant>| at >= Some(question.after);
        let (found, mut targets) = match &question.who {
            Who::Id(id) => (self.instances.get(*id).map(|_| *id), vec![Target::Id(*id)]),
            Who::Unnamed(clues) => (self.identify(clues), vec![Target::Label(clues.name.clone())]),
            Who::Everyone if is_fresh(self.interfaces.listed_at()) => return Ok(Answer::Unlisted(Vec::new())),
            Who::Everyone => return Err(Need { rows: Some(None), listing: true, ..Need::default() }),
        };
        let in_vpc = self.rules.in_vpc;
        let need = Need { ipv6: in_vpc && !question.interfaces_only, listing: question.crowd, ..Need::default() };
        let Some(id) = found else {
            return match &question.who {
                _ if !is_fresh(self.instances.listed_at()) => {
                    let id = if let Who::Id(id) = question.who { Some(id) } else { None };
                    Err(Need { instance: targets, rows: in_vpc.then_some(id), ..need })
                }
                Who::Unnamed(clues) if clues.loosely => self.candidates(clues, question, need).map(Answer::Unlisted),
                _ => Ok(Answer::Unlisted(Vec::new())),
            };
        };
        if !question.interfaces_only && !is_fresh(self.instances.read_at(id)) {
            let by_id = matches!(question.who, Who::Id(_));
            targets.extend((!by_id).then_some(Target::Id(id)));
            let rows = in_vpc && !(by_id && self.sight(id, question).is_some());
            return Err(Need { instance: targets, rows: rows.then_some(by_id.then_some(id)), ..need });
        }
        match self.sight(id, question) {
            Some(sighting) if self.is_member(&sighting) => Ok(Answer::Found(sighting)),
            Some(_) => Ok(Answer::OutsideVpc(id)),
            None => Err(Need { rows: Some(Some(id)), ..need }),
        }
    }

    /// Every VPC address and routed range that has been read.
    pub fn in_use(&self) -> Vec<Ipv4Net> {
        let interfaces = self.interfaces.iter().flat_map(|(_, all)| all.iter());
        interfaces
            .flat_map(|it| it.addresses.iter().map(|ip| Ipv4Net::from(*ip)).chain(it.ranges.iter().copied()))
            .collect()
    }

    /// An instance with an address or a range that overlaps `range`, and its label if it is listed.
    pub fn holder_of(&self, range: Ipv4Net) -> Option<(InstanceId, Option<String>)> {
        let holds = |interface: &Interface| {
            interface.addresses.iter().any(|address| range.contains(address))
                || interface.ranges.iter().any(|held| held.contains(&range) || range.contains(held))
        };
        let id = self.interfaces.iter().filter(|(_, all)| all.iter().any(holds)).map(|(id, _)| id).min()?;
        Some((id, self.instances.get(id).map(|instance| instance.label.clone())))
    }

    fn under(&self, key: Key) -> impl Iterator<Item = &Arc<Instance>> {
        let range = (key, InstanceId(0))..=(key, InstanceId(u64::MAX));
        self.index.range(range).filter_map(|(_, id)| self.instances.get(*id))
    }

    /// A label or an address can pass from a deleted instance to a new one, so of two the later seen wins.
    fn identify(&self, clues: &Clues) -> Option<InstanceId> {
        let latest = |instance: &&Arc<Instance>| self.instances.read_at(instance.id);
        let by_label = self.under(Key::name(&clues.name)).filter(|it| it.label == *clues.name).max_by_key(latest);
        let by_address = || {
            let mut public = clues.addresses.iter().filter(|address| !self.rules.is_private(IpAddr::V4(**address)));
            public.find_map(|ip| self.under(Key::Address(*ip)).filter(|it| it.ipv4.contains(ip)).max_by_key(latest))
        };
        by_label.or_else(by_address).or_else(|| self.instances.get(clues.noted?)).map(|instance| instance.id)
    }

    fn candidates(&self, clues: &Clues, question: &Question, need: Need) -> Result<Vec<Sighting>, Need> {
        let need = Need { rows: Some(None), listing: true, ..need };
        if self.rules.in_vpc && self.interfaces.listed_at() < Some(question.after) {
            return Err(need);
        }
        let keys = clues.addresses.iter().copied().map(Key::Address).chain([Key::name(&clues.name)]);
        let nearby = keys.flat_map(|key| self.under(key)).filter(|it| it.region == self.rules.region);
        let ids: BTreeSet<_> = nearby.map(|instance| instance.id).collect();
        let sightings: Vec<_> =
            ids.into_iter().map(|id| self.sight(id, question)).collect::<Option<_>>().ok_or(need)?;
        Ok(sightings.into_iter().filter(|it| self.is_member(it) && clues.fit(it)).collect())
    }

    /// `None` if what is known of its place in the VPCs is too old.
    fn sight(&self, id: InstanceId, question: &Question) -> Option<Sighting> {
        let fresh = |at: Option<Instant>| at.filter(|at| *at >= question.after);
        let (instance, mut at, mut ipv6) = (self.instances.get(id)?.clone(), self.instances.read_at(id)?, None);
        if !self.rules.in_vpc {
            return Some(Sighting { instance, interfaces: Arc::default(), ipv6: Some(Arc::default()), at });
        }
        let rows_at = fresh(self.interfaces.read_at(id))?;
        if question.interfaces_only {
            at = rows_at;
        } else {
            at = at.min(rows_at);
            ipv6 = fresh(self.ipv6.read_at(id)).map(|_| self.ipv6.get(id).cloned().unwrap_or_default());
            if ipv6.is_none() {
                fresh(self.ipv6_failed)?;
            }
        }
        Some(Sighting { instance, interfaces: self.interfaces.get(id).cloned().unwrap_or_default(), ipv6, at })
    }

    fn is_member(&self, sighting: &Sighting) -> bool {
        let has_ipv6 = sighting.ipv6.as_ref().is_some_and(|addresses| !addresses.is_empty());
        !self.rules.in_vpc || has_ipv6 || sighting.vpc_ipv4().next().is_some()
    }
}

fn instance_keys(id: InstanceId, instance: &Instance) -> impl Iterator<Item = (Key, InstanceId)> {
    instance.ipv4.iter().copied().map(Key::Address).chain([Key::name(&instance.label)]).map(move |key| (key, id))
}

fn vpc_keys(id: InstanceId, interfaces: &[Interface]) -> impl Iterator<Item = (Key, InstanceId)> {
    interfaces.iter().flat_map(|interface| &interface.addresses).map(move |address| (Key::Address(*address), id))
}

//! From wanted and observed state to the calls that close the gap.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
};

use linode::{
    BackendId, ConfigId, FirewallId, PAGE_SIZE,
    balancers::{
        backends::{BackendEntry, Mode},
        configs::{ConfigWithBackends, NewConfig},
    },
    firewalls::{NewFirewall, Rules},
};

use super::{Live, LiveBackend, LivePort, PortIntent, Wanted};

/// Lists are this many times scarcer than other calls.
const LIST_COST: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Read {
    Ports,
    Backends(ConfigId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortRef {
    pub id: ConfigId,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    UpdatePort(PortRef, NewConfig),
    CreateFirewall(NewFirewall),
    EnableFirewall(FirewallId),
    SetRules(FirewallId, Rules),
    Attach(FirewallId),
    CreatePort(NewConfig),
    AddBackend(PortRef, BackendEntry),
    UpdateBackend(PortRef, BackendId, BackendEntry),
    Rebuild(PortRef, ConfigWithBackends),
    RemoveBackend(PortRef, BackendId, LiveBackend),
    UpdateBalancer { throttle: u8, tags: BTreeSet<String> },
    RemovePort(PortRef),
    Detach(FirewallId),
    DeleteFirewall(FirewallId),
}

impl Step {
    /// Steps of one stage can run together. What the API is most likely to refuse goes first, a firewall goes before
    /// the ports that it guards, and removals go last, so an interrupted plan leaves something spare, not missing.
    pub fn stage(&self) -> u8 {
        match self {
            Self::UpdatePort(..) => 0,
            Self::CreateFirewall(_) | Self::EnableFirewall(_) | Self::SetRules(..) => 1,
            Self::Attach(_) => 2,
            Self::CreatePort(_) => 3,
            Self::AddBackend(..) | Self::UpdateBackend(..) | Self::Rebuild(..) => 4,
            Self::RemoveBackend(..) | Self::UpdateBalancer { .. } => 5,
            Self::RemovePort(_) => 6,
            Self::Detach(_) => 7,
            Self::DeleteFirewall(_) => 8,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UpdatePort(at, _) => write!(f, "set the settings and certificate of port {}", at.port),
            Self::CreateFirewall(new) => write!(f, "create the firewall {}", new.label),
            Self::EnableFirewall(id) => write!(f, "enable firewall {id}"),
            Self::SetRules(id, _) => write!(f, "set the rules of firewall {id}"),
            Self::Attach(id) => write!(f, "attach firewall {id}"),
            Self::CreatePort(new) => write!(f, "add port {}", new.settings.port),
            Self::AddBackend(at, it) => write!(f, "add the backend {} ({}) to port {}", it.label, it.address, at.port),
            Self::UpdateBackend(at, _, it) => {
                write!(f, "set the mode, weight and label of the backend {} of port {}", it.label, at.port)
            }
            Self::Rebuild(at, it) => write!(f, "set the {} backends of port {}", it.nodes.len(), at.port),
            Self::RemoveBackend(at, _, it) => write!(f, "remove the backend {} from port {}", it.label, at.port),
            Self::UpdateBalancer { throttle, tags } => {
                write!(f, "set the throttle to {throttle} and the tags to {tags:?}")
            }
            Self::RemovePort(at) => write!(f, "remove port {}", at.port),
            Self::Detach(id) => write!(f, "detach firewall {id}"),
            Self::DeleteFirewall(id) => write!(f, "delete firewall {id}"),
        }
    }
}

/// While there are reads, the steps are incomplete and must wait.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub reads: BTreeSet<Read>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    All,
    /// While an edit cannot be applied, the ports that exist still follow the Nodes.
    BackendsOnly,
}

impl Plan {
    /// Everything but the firewall.
    pub fn new(wanted: &Wanted, live: &Live, scope: Scope) -> Self {
        let mut plan = Self::default();
        if scope == Scope::All && !wanted.is_met_by(&live.balancer) {
            plan.steps
                .push(Step::UpdateBalancer { throttle: wanted.intent.throttle, tags: wanted.tags_for(&live.balancer) });
        }
        let Some(ports) = &live.ports else {
            plan.reads.insert(Read::Ports);
            return plan;
        };
        for (number, port) in &wanted.intent.ports {
            // The Go CCM makes both configs for a port that is listed for TCP and UDP. The other one is left alone.
            let found = ports
                .iter()
                .filter(|it| it.settings.port == *number)
                .max_by_key(|it| it.settings.is_udp() == port.settings.is_udp());
            let certificate_is_met = |found: &LivePort| {
                let chain = live.chains.get(number);
                wanted.certificates.get(number).is_none_or(|it| {
                    it.fingerprint == found.fingerprint && chain.is_none_or(|chain| *chain == it.chain)
                })
            };
            match found {
                None if scope == Scope::All => plan.steps.push(Step::CreatePort(wanted.config(port))),
                None => {}
                Some(found) => {
                    if scope == Scope::All && !(port.is_met_by(&found.settings) && certificate_is_met(found)) {
                        plan.on(found, |at| vec![Step::UpdatePort(at, wanted.config(port))]);
                    }
                    plan.backends(wanted, port, found);
                }
            }
        }
        for spare in
            ports.iter().filter(|it| scope == Scope::All && !wanted.intent.ports.contains_key(&it.settings.port))
        {
            plan.on(spare, |at| vec![Step::RemovePort(at)]);
        }
        plan
    }

    pub fn is_settled(&self) -> bool {
        self.reads.is_empty() && self.steps.is_empty()
    }

    fn needs(&mut self, read: Read) {
        self.reads.insert(read);
    }

    fn on(&mut self, port: &LivePort, steps: impl FnOnce(PortRef) -> Vec<Step>) {
        match port.id {
            Some(id) => self.steps.extend(steps(PortRef { id, port: port.settings.port })),
            None => self.needs(Read::Ports),
        }
    }

    fn backends(&mut self, wanted: &Wanted, port: &PortIntent, found: &LivePort) {
        let read = found.id.map_or(Read::Ports, Read::Backends);
        let Some(present) = &found.backends else { return self.needs(read) };
        let diff = Diff::new(wanted, port, present);
        let singles = diff.added.len() + diff.changed.len() + diff.removed.len();
        if singles == 0 {
            return;
        }
        // A rebuild needs the ids of the backends that stay, and does not tell those of new ones.
        let listing = LIST_COST * (diff.kept.len() + diff.added.len()).div_ceil(PAGE_SIZE);
        let kept_lack_ids = diff.kept.iter().chain(&diff.changed).any(|entry| entry.id.is_none());
        let rebuild = 1 + if kept_lack_ids || !diff.added.is_empty() { listing } else { 0 };
        // Single calls add before they remove, which must neither pass the limit nor mix VPC backends with others.
        let replaces_all = diff.kept.is_empty() && diff.changed.is_empty() && !diff.removed.is_empty();
        let overflows = !diff.added.is_empty() && present.len() + diff.added.len() > wanted.hosts.limit;
        if singles > rebuild || replaces_all || overflows {
            if kept_lack_ids {
                return self.needs(read);
            }
            let nodes = diff.kept.into_iter().chain(diff.changed).chain(diff.added).collect();
            return self
                .on(found, |at| vec![Step::Rebuild(at, ConfigWithBackends { config: wanted.config(port), nodes })]);
        }
        let changed: Option<Vec<_>> =
            diff.changed.into_iter().map(|entry| Some((entry.id?, BackendEntry { id: None, ..entry }))).collect();
        let removed: Option<Vec<_>> =
            diff.removed.into_iter().map(|backend| Some((backend.id?, backend.clone()))).collect();
        let (Some(changed), Some(removed)) = (changed, removed) else { return self.needs(read) };
        self.on(found, |at| {
            let added = diff.added.into_iter().map(|entry| Step::AddBackend(at, entry));
            let changed = changed.into_iter().map(|(id, entry)| Step::UpdateBackend(at, id, entry));
            added
                .chain(changed)
                .chain(removed.into_iter().map(|(id, backend)| Step::RemoveBackend(at, id, backend)))
                .collect()
        });
    }
}

/// Backends are matched by address.
#[derive(Default)]
struct Diff<'a> {
    kept: Vec<BackendEntry>,
    changed: Vec<BackendEntry>,
    added: Vec<BackendEntry>,
    removed: Vec<&'a LiveBackend>,
}

impl<'a> Diff<'a> {
    fn new(wanted: &Wanted, port: &PortIntent, present: &'a [LiveBackend]) -> Self {
        let mut diff = Self::default();
        if wanted.hosts.vacant && !present.is_empty() {
            return diff;
        }
        let mut unmatched: HashMap<_, _> =
            present.iter().enumerate().rev().filter_map(|(at, it)| Some((it.address?, at))).collect();
        let mut stays = vec![false; present.len()];
        for entry in wanted.backends(port) {
            let Some(at) = unmatched.remove(&entry.address) else {
                diff.added.extend((entry.mode != Some(Mode::Drain)).then_some(entry));
                continue;
            };
            let found = &present[at];
            stays[at] = true;
            let same = (&found.label, found.weight) == (&entry.label, entry.weight)
                && entry.mode.is_none_or(|mode| mode == found.mode);
            if same { &mut diff.kept } else { &mut diff.changed }.push(BackendEntry { id: found.id, ..entry });
        }
        if !stays.contains(&true) && diff.added.is_empty() {
            diff.added = wanted.first_backends(port);
        }
        diff.removed = present.iter().zip(stays).filter_map(|(backend, stays)| (!stays).then_some(backend)).collect();
        diff
    }
}

//! Which instance a Node is, and what to say when there is none.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
};

use ipnet::IpNet;
use linode::InstanceId;

use super::{Address, Node, Provider};
use crate::inventory::{Answer, Sighting, Who};

/// The settings that decide which instances count and how their addresses are classed.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub region: String,
    /// `--linode-tag-filter`.
    pub tag: Option<String>,
    /// A VPC is configured, so only instances with an address in it count.
    pub in_vpc: bool,
    /// `LINODE_EXTERNAL_SUBNET`.
    pub external_subnet: Option<IpNet>,
}

impl Rules {
    pub fn is_private(&self, address: IpAddr) -> bool {
        matches!(address, IpAddr::V4(v4) if v4.is_private())
            && !self.external_subnet.is_some_and(|subnet| subnet.contains(&address))
    }
}

/// What a Node without a Linode's id says about its instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clues {
    pub name: Arc<str>,
    pub addresses: Vec<Ipv4Addr>,
    pub noted: Option<InstanceId>,
    /// Weaker clues count. They do only for a Node that waits for a cloud provider, as any other may be foreign.
    pub loosely: bool,
}

/// A name without its domain.
pub fn stem(name: &str) -> &str {
    name.split_once('.').map_or(name, |(stem, _)| stem)
}

impl Clues {
    fn of(node: &Node) -> Self {
        let ipv4 = |address: &Address| if let Some(IpAddr::V4(ip)) = address.ip() { Some(ip) } else { None };
        Self {
            name: node.name.clone(),
            addresses: node.addresses.iter().filter_map(ipv4).collect(),
            noted: node.known_instance(),
            loosely: node.is_uninitialized(),
        }
    }

    /// Whether any clue, however weak, points to it.
    pub fn fit(&self, sighting: &Sighting) -> bool {
        let (name, label) = (&*self.name, &*sighting.instance.label);
        [(name, label), (stem(name), label), (name, stem(label))].iter().any(|(a, b)| a.eq_ignore_ascii_case(b))
            || sighting.instance.ipv4.iter().copied().chain(sighting.vpc_ipv4()).any(|ip| self.addresses.contains(&ip))
    }
}

/// Why a Node has no instance. None of these is evidence that an instance is gone.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unmatched {
    #[error("spec.providerID is {0:?}, expected linode://<number>; register the Node again with a correct one")]
    Malformed(Box<str>),
    #[error(
        "Linode {0} has no address in the configured VPC subnets; attach it to one, or check --vpc-names and \
         --subnet-names"
    )]
    OutsideVpc(InstanceId),
    #[error(
        "Linodes {} all fit this Node's name or private addresses; give its Linode the Node's name as label, or \
         start the kubelet with --provider-id=linode://<id>", join(.0)
    )]
    Ambiguous(Vec<InstanceId>),
    #[error(
        "Linode {instance} fits this Node's name or private addresses, but also the Node {node}; delete whichever \
         Node is stale, or start the kubelet with --provider-id=linode://<id>"
    )]
    Claimed { instance: InstanceId, node: Arc<str> },
    /// With what was tried.
    #[error("{0}")]
    Unlisted(String),
}

fn join(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

pub fn who(node: &Node) -> Result<Who, Unmatched> {
    match node.provider() {
        Provider::Linode(id) => Ok(Who::Id(id)),
        Provider::Malformed => Err(Unmatched::Malformed(node.provider_id.clone().unwrap_or_default())),
        Provider::Unset | Provider::Other => Ok(Who::Unnamed(Clues::of(node))),
    }
}

/// Settles on one instance. `spec.providerID` can never be changed, so a weak clue counts only if it points to
/// exactly one instance that is no other Node's.
pub fn choose(
    node: &Node,
    answer: Answer,
    rules: &Rules,
    all_nodes: impl FnOnce() -> Vec<Arc<Node>>,
) -> Result<Sighting, Unmatched> {
    let candidates = match answer {
        Answer::Found(sighting) => return Ok(sighting),
        Answer::OutsideVpc(id) => return Err(Unmatched::OutsideVpc(id)),
        Answer::Unlisted(candidates) => candidates,
    };
    let others = if candidates.is_empty() { Vec::new() } else { all_nodes() };
    let (mut free, mut refusal) = (Vec::new(), None);
    for candidate in candidates {
        let instance = candidate.instance.id;
        let claims =
            |other: &Node| other.known_instance().map_or_else(|| Clues::of(other).fit(&candidate), |id| id == instance);
        match others.iter().find(|other| other.name != node.name && claims(other)) {
            Some(other) => refusal = Some(Unmatched::Claimed { instance, node: other.name.clone() }),
            None => free.push(candidate),
        }
    }
    if free.len() > 1 {
        return Err(Unmatched::Ambiguous(free.iter().map(|it| it.instance.id).collect()));
    }
    free.pop().ok_or_else(|| refusal.unwrap_or_else(|| Unmatched::Unlisted(tried(node, rules))))
}

fn tried(node: &Node, rules: &Rules) -> String {
    let tagged = rules.tag.as_ref().map_or(String::new(), |tag| format!(" with the tag {tag:?} (--linode-tag-filter)"));
    if let Some(id) = node.instance_id() {
        return format!("no Linode{tagged} that this token sees has the id {id} from spec.providerID");
    }
    let clues = Clues::of(node);
    let mut tried = vec![format!("the label {:?}", clues.name)];
    let addresses = clues.addresses.iter().filter(|ip| clues.loosely || !rules.is_private(IpAddr::V4(**ip)));
    tried.extend(addresses.map(|address| format!("the address {address}")));
    tried.extend(clues.noted.map(|id| format!("the earlier id {id}")));
    tried.extend(clues.loosely.then(|| format!("the name without domain or letter case in {}", rules.region)));
    format!(
        "no Linode{tagged} that this token sees matches this Node; tried {}. Give its Linode the Node's name as \
         label, or start the kubelet with --provider-id=linode://<id>",
        join(&tried)
    )
}

//! The state that a Service's NodeBalancer should have, with everything looked up.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
};

use linode::{
    FirewallId, SubnetId,
    balancers::{
        NewNodeBalancer, NewVpcLink, NodeBalancer,
        backends::{BackendEntry, Mode},
        configs::{ConfigWithBackends, NewConfig},
    },
};

use super::{
    Applied, ClusterTag, Intent, Mark, OWN_TAG_PREFIX, Policy, PortIntent, Recorded, ServiceKey,
    hosts::{Host, Hosts},
    tls::Certificate,
};
use crate::hash;

const WEIGHT: u16 = 100;

#[derive(Clone, Debug)]
pub struct Wanted {
    pub service: ServiceKey,
    pub cluster: ClusterTag,
    pub intent: Intent,
    /// By port.
    pub certificates: BTreeMap<u16, Certificate>,
    pub hosts: Hosts,
    /// The subnet that backends are sent with.
    pub subnet: Option<SubnetId>,
}

impl Wanted {
    pub fn mark(&self) -> Mark {
        Mark::of(&self.service)
    }

    /// What a create needs: the user's tags and the cluster's. One that is to be preserved never has the latter, so
    /// that it cannot be taken for an orphan however its Service ends.
    pub fn new_tags(&self) -> BTreeSet<String> {
        let own = (!self.intent.disposal.preserve).then(|| self.cluster.as_str().to_owned());
        self.intent.tags.iter().cloned().chain(own).collect()
    }

    /// An adopted NodeBalancer is not tagged as ours, and keeps the marks that it has.
    pub fn tags_for(&self, balancer: &NodeBalancer) -> BTreeSet<String> {
        let mut tags = if self.mark().is_on(&balancer.label) { self.new_tags() } else { self.intent.tags.clone() };
        let kept = |tag: &&String| {
            tag.starts_with(OWN_TAG_PREFIX) && !(self.intent.disposal.preserve && *tag == self.cluster.as_str())
        };
        tags.extend(balancer.tags.iter().filter(kept).cloned());
        tags
    }

    /// The Go CCM leaves the spaces of `a, b` in its tags, and strips ours. Neither is worth a write.
    pub fn is_met_by(&self, balancer: &NodeBalancer) -> bool {
        let theirs: BTreeSet<_> =
            balancer.tags.iter().map(|tag| tag.trim()).filter(|tag| !tag.starts_with(OWN_TAG_PREFIX)).collect();
        balancer.client_conn_throttle == self.intent.throttle
            && theirs.into_iter().eq(self.intent.tags.iter().map(String::as_str))
            && !(self.intent.disposal.preserve && self.cluster.is_in(&balancer.tags))
    }

    pub fn config(&self, port: &PortIntent) -> NewConfig {
        NewConfig {
            settings: port.settings.clone(),
            tls: self.certificates.get(&port.settings.port).map(|it| it.pair.clone()),
        }
    }

    /// A UDP backend has no mode, so it cannot drain: it goes, unless no other would be left.
    pub fn backends<'a>(&'a self, port: &'a PortIntent) -> impl Iterator<Item = BackendEntry> + 'a {
        let udp = port.settings.is_udp();
        let drops_draining = udp && self.hosts.list.iter().any(|host| !host.draining);
        self.hosts.list.iter().filter(move |host| !(drops_draining && host.draining)).map(
            move |Host { ip, label, draining }| BackendEntry {
                id: None,
                address: SocketAddr::new(*ip, port.node_port),
                label: label.clone(),
                weight: WEIGHT,
                mode: (!udp).then_some(if *draining { Mode::Drain } else { Mode::Accept }),
                subnet_id: self.subnet,
            },
        )
    }

    /// Those that a port without backends gets.
    pub fn first_backends(&self, port: &PortIntent) -> Vec<BackendEntry> {
        let (draining, accepting): (Vec<_>, _) = self.backends(port).partition(|entry| entry.mode == Some(Mode::Drain));
        if accepting.is_empty() { draining } else { accepting }
    }

    pub fn new_balancer(
        &self,
        policy: &Policy,
        frontend: Option<SubnetId>,
        firewall_id: Option<FirewallId>,
    ) -> NewNodeBalancer {
        let creation = &self.intent.creation;
        let backend = self.subnet.filter(|_| policy.vpc_backends).map(|subnet_id| NewVpcLink {
            subnet_id,
            ipv4_range: creation.backend_range.map(|(range, _)| range.into()),
            ipv6_range: None,
            ipv4_range_auto_assign: creation.backend_range.is_some_and(|(_, auto_assign)| auto_assign),
        });
        let frontend = creation.frontend.as_ref().zip(frontend).map(|(wanted, subnet_id)| NewVpcLink {
            subnet_id,
            ipv4_range: wanted.ipv4_range,
            ipv6_range: wanted.ipv6_range,
            ipv4_range_auto_assign: false,
        });
        let config = |port| ConfigWithBackends { config: self.config(port), nodes: self.first_backends(port) };
        NewNodeBalancer {
            label: self.mark().balancer_label(&policy.prefix),
            region: policy.region.clone(),
            plan: creation.plan,
            client_conn_throttle: self.intent.throttle,
            tags: self.new_tags(),
            configs: self.intent.ports.values().map(config).collect(),
            firewall_id,
            ipv4: creation.reserved_ipv4,
            backend_vpcs: backend.into_iter().collect(),
            frontend_vpcs: frontend.into_iter().collect(),
        }
    }

    /// The digests that `recorded` has once all this is applied to it.
    pub fn digests(&self, recorded: &Recorded) -> Applied {
        let digest = |part: &dyn std::fmt::Debug| {
            hash::stable(&[format!("{:?}{part:?}", (recorded.id, recorded.ipv4)).as_bytes()])
        };
        let intent = &self.intent;
        let settings: Vec<_> = intent.ports.values().map(|port| &port.settings).collect();
        let chains: Vec<_> = self.certificates.values().map(|certificate| certificate.chain).collect();
        let node_ports: Vec<_> =
            intent.ports.iter().map(|(port, it)| (port, it.node_port, it.settings.is_udp())).collect();
        let hosts = self.hosts.list.iter().fold(0, |sum, host| {
            let ip = match host.ip {
                std::net::IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
                std::net::IpAddr::V6(ip) => ip.octets(),
            };
            ip.into_iter()
                .chain(host.label.bytes())
                .chain([host.draining.into()])
                .fold(sum, |sum, byte| hash::mix(sum, u64::from(byte) + 1))
        });
        Applied {
            balancer: Some(digest(&(intent.throttle, &intent.tags, intent.disposal.preserve))),
            ports: Some(digest(&(settings, chains))),
            backends: (!self.hosts.vacant).then(|| digest(&(node_ports, self.subnet, hosts))),
            firewall: Some(digest(&intent.firewall)),
        }
    }
}

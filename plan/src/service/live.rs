//! What is known of a NodeBalancer: read from the API, kept from our own writes, or assumed from the record.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use linode::{
    BackendId, ConfigId,
    balancers::{
        NodeBalancer,
        backends::{Backend, BackendEntry, Mode},
        configs::{Config, Settings},
    },
};

use super::{Applied, PortIntent, Recorded, Wanted, tls::Fingerprint};

#[derive(Clone, Debug)]
pub struct Live {
    pub balancer: NodeBalancer,
    pub ports: Option<Vec<LivePort>>,
    /// Digests of the chains that we installed, by port.
    pub chains: BTreeMap<u16, u64>,
}

#[derive(Clone, Debug)]
pub struct LivePort {
    /// The reply to the creation of a NodeBalancer does not give it.
    pub id: Option<ConfigId>,
    pub settings: Settings,
    pub fingerprint: Fingerprint,
    pub backends: Option<Vec<LiveBackend>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiveBackend {
    /// Only a listing, or the creation of this one backend, gives it.
    pub id: Option<BackendId>,
    pub address: Option<SocketAddr>,
    pub label: Arc<str>,
    pub weight: u16,
    pub mode: Mode,
}

impl From<Backend> for LiveBackend {
    fn from(Backend { id, address, label, weight, mode }: Backend) -> Self {
        Self { id: Some(id), address: address.parse().ok(), label: label.into(), weight, mode }
    }
}

impl From<BackendEntry> for LiveBackend {
    fn from(BackendEntry { id, address, label, weight, mode, .. }: BackendEntry) -> Self {
        Self { id, address: Some(address), label, weight, mode: mode.unwrap_or_default() }
    }
}

impl LivePort {
    pub fn lacks_backend_ids(&self) -> bool {
        self.backends.as_ref().is_none_or(|backends| backends.iter().any(|backend| backend.id.is_none()))
    }
}

impl Live {
    /// With nothing known of its ports.
    pub fn bare(balancer: NodeBalancer) -> Self {
        Self { balancer, ports: None, chains: BTreeMap::new() }
    }

    /// The NodeBalancer as the record describes it, if its own fields were as wanted when that was written.
    pub fn assume_balancer(recorded: &Recorded, wanted: &Wanted) -> Option<NodeBalancer> {
        let Recorded { id, label, plan, hostname, ipv4, ipv6, .. } = recorded.clone();
        let (client_conn_throttle, tags) = (wanted.intent.throttle, wanted.intent.tags.clone());
        let balancer = NodeBalancer {
            id,
            label,
            plan,
            hostname,
            ipv4,
            ipv6,
            client_conn_throttle,
            tags,
            frontend_vpc_subnet_id: None,
        };
        (recorded.applied.balancer == wanted.digests(recorded).balancer).then_some(balancer)
    }

    /// Takes the parts whose digests match to be as wanted, which costs no call.
    pub fn assume(balancer: NodeBalancer, recorded: &Recorded, wanted: &Wanted) -> Self {
        let Applied { ports, backends, .. } = wanted.digests(recorded);
        let backends_match = backends.is_some() && recorded.applied.backends == backends;
        let port = |port: &PortIntent| LivePort {
            id: recorded.configs.get(&port.settings.port).copied(),
            settings: port.settings.clone(),
            fingerprint: wanted
                .certificates
                .get(&port.settings.port)
                .map(|it| it.fingerprint.clone())
                .unwrap_or_default(),
            backends: backends_match.then(|| wanted.first_backends(port).into_iter().map(Into::into).collect()),
        };
        // A backend that drains may or may not be there.
        let is_certain = |port: LivePort| {
            let drains = wanted.hosts.list.iter().any(|host| host.draining);
            LivePort { backends: port.backends.filter(|_| !drains), ..port }
        };
        let ports =
            (recorded.applied.ports == ports).then(|| wanted.intent.ports.values().map(port).map(is_certain).collect());
        Self { balancer, ports, chains: recorded.chains.clone() }
    }

    /// Takes a listing of the configs. Known backends stay known while their number agrees.
    pub fn see_ports(&mut self, configs: Vec<Config>) {
        let mut former = self.ports.take().unwrap_or_default();
        let port = |config: Config| {
            let same =
                |it: &&mut LivePort| it.id.map_or(it.settings.port == config.settings.port, |id| id == config.id);
            let known = former.iter_mut().find(same).filter(|it| it.settings.is_udp() == config.settings.is_udp());
            let backends = known.and_then(|it| it.backends.take());
            LivePort {
                id: Some(config.id),
                fingerprint: Fingerprint::from_api(&config.ssl_fingerprint),
                backends: backends
                    .filter(|backends| config.backend_count().is_none_or(|count| count == backends.len())),
                settings: config.settings,
            }
        };
        self.ports = Some(configs.into_iter().map(port).collect());
    }

    pub fn port_mut(&mut self, id: ConfigId) -> Option<&mut LivePort> {
        self.ports.as_mut()?.iter_mut().find(|port| port.id == Some(id))
    }

    /// Takes the reply to a write of `wanted`'s settings for that port.
    pub fn see_written(&mut self, config: Config, wanted: &Wanted) {
        let certificate = wanted.certificates.get(&config.settings.port);
        self.chains.remove(&config.settings.port);
        self.chains.extend(certificate.map(|it| (config.settings.port, it.chain)));
        let fingerprint = certificate.map(|it| it.fingerprint.clone()).unwrap_or_default();
        let Config { id, settings, .. } = config;
        match self.port_mut(id) {
            Some(port) => {
                // The modes of backends change with the transport.
                let backends = port.backends.take().filter(|_| port.settings.is_udp() == settings.is_udp());
                *port = LivePort { id: Some(id), settings, fingerprint, backends };
            }
            None => self.ports.get_or_insert_default().push(LivePort {
                id: Some(id),
                settings,
                fingerprint,
                backends: Some(Vec::new()),
            }),
        }
    }

    /// Notes in the record that `wanted` has been applied in full.
    pub fn record(&self, recorded: &mut Recorded, wanted: &Wanted) {
        let is_wanted = |port: &&LivePort| {
            wanted.intent.ports.get(&port.settings.port).is_some_and(|it| it.is_met_by(&port.settings))
        };
        recorded.configs =
            self.ports.iter().flatten().filter(is_wanted).filter_map(|it| Some((it.settings.port, it.id?))).collect();
        recorded.chains = wanted.certificates.iter().map(|(port, certificate)| (*port, certificate.chain)).collect();
        recorded.applied = wanted.digests(recorded);
    }
}

use std::{collections::BTreeSet, net::Ipv4Addr, sync::Arc};

use linode::InstanceId;

use super::*;
use crate::service::{Service, ServiceKey, ServiceType, Spec};

const HOLDER: InstanceId = InstanceId(9);

fn ip(last: u8) -> Ipv4Addr {
    [203, 0, 113, last].into()
}

fn key(namespace: &str, name: &str) -> ServiceKey {
    ServiceKey { namespace: namespace.into(), name: name.into(), uid: "uid".into() }
}

fn service(namespace: &str, name: &str) -> Service {
    let spec = Spec { kind: ServiceType::LoadBalancer, ..Spec::default() };
    Service { key: key(namespace, name), spec, has_finalizer: true, ..Service::default() }
}

fn pool(namespace: &str, name: &str, last: u8) -> Pool {
    let key = key(namespace, name);
    Pool::read(&Pool::manifest(&pool_names(&key)[0], &key, HOLDER, ip(last)))
}

#[test]
fn peers_follow_the_region_and_the_settings() {
    let mut settings = Settings { peer_prefix: "2600:3c0f".into(), ..Settings::default() };
    let usual = Peering::new(&settings, "us-ord").unwrap();
    assert_eq!(usual.policy()["spec"]["virtualRouters"][0]["neighbors"][0]["peerAddress"], "2600:3c0f:18:34::1/64");
    assert_eq!(usual.cluster_config()["spec"]["bgpInstances"][0]["peers"][3]["peerAddress"], "2600:3c0f:18:34::4");
    assert!(usual.agrees_with(&usual.policy()) && usual.agrees_with(&usual.cluster_config()));
    assert!(Peering::new(&settings, "us-west").unwrap_err().to_string().contains(r#"BGP_CUSTOM_ID_MAP to {"us-west""#));

    settings.region_ids.insert("us-west".into(), 3);
    assert!(!Peering::new(&settings, "us-west").unwrap().agrees_with(&usual.policy()));
    assert!(Peering::new(&settings, "us-ord").unwrap().agrees_with(&usual.policy()));
}

#[test]
fn a_pool_serves_the_service_that_it_selects_whatever_its_name() {
    let (first, second) = (key("a-b", "c"), key("a", "b-c"));
    assert_eq!(pool_names(&first)[0], pool_names(&second)[0]);
    assert_ne!(pool_names(&first)[1], pool_names(&second)[1]);
    let pool = pool("a-b", "c", 1);
    assert!(pool.serves(&first) && !pool.serves(&second));
    assert_eq!((pool.holder, &pool.addresses), (Some(HOLDER), &vec![ip(1)]));
}

#[test]
fn only_pools_known_to_be_obsolete_are_released() {
    let inherited = |name| Pool { annotated: false, ..pool("ns", name, 1) };
    let foreign = Pool { managed: false, ..pool("ns", "foreign", 1) };
    let pools = [pool("ns", "live", 1), pool("ns", "gone", 2), inherited("unknown"), inherited("retyped"), foreign];
    let services = [
        service("ns", "live"),
        service("ns", "new"),
        service("ns", "balanced"),
        Service { deleting: true, ..service("ns", "foreign") },
        Service { spec: Spec::default(), ..service("ns", "retyped") },
    ];
    let agenda = Agenda::new(&pools, &services.map(Arc::new), &Policy::default(), |it| &*it.key.name != "balanced");
    let released: Vec<_> = agenda.release.iter().map(|(pool, _)| &pool.name).collect();
    assert_eq!(released, ["ns-gone-pool", "ns-retyped-pool"]);
    assert_eq!(agenda.keep.len(), 2);
    assert_eq!(agenda.allocate.iter().map(|it| &*it.key.name).collect::<Vec<_>>(), ["new"]);
}

#[test]
fn an_unanswered_allocation_is_claimed_only_when_it_can_be_nobody_elses() {
    let set = |lasts: &[u8]| lasts.iter().copied().map(ip).collect::<BTreeSet<_>>();
    let (open, pools) = (Allocation::new(&key("ns", "new"), 0, HOLDER, set(&[1, 2])), [pool("ns", "old", 2)]);
    assert_eq!(open.recover(&set(&[1, 2]), &pools), Recovery::NotLanded);
    assert_eq!(open.recover(&set(&[1, 2, 3]), &pools), Recovery::Found(ip(3)));
    assert_eq!(open.recover(&set(&[1, 2, 3, 4]), &pools), Recovery::Ambiguous(vec![ip(3), ip(4)]));
    assert_eq!(open.recover(&set(&[1, 2, 3]), &[]), Recovery::Ambiguous(vec![ip(3)]));
    assert_eq!(open.recover(&set(&[1, 2, 3, 4]), &[pool("ns", "new", 3)]), Recovery::Done);

    let mut answered = open;
    answered.address = Some(ip(4));
    assert_eq!(answered.recover(&set(&[1, 2, 3, 4]), &[]), Recovery::Found(ip(4)));
    let stored = r#"{"v":1,"namespace":"ns","name":"new","uid":"uid","began":0,"holder":9,"before":["203.0.113.1","203.0.113.2"],"address":"203.0.113.4"}"#;
    assert_eq!((answered.to_text().as_str(), Allocation::parse(stored)), (stored, Some(answered)));
}

use std::time::Instant;

use linode::InterfaceId;

use super::*;
use crate::node::Node;

const HERE: InstanceId = InstanceId(1);

fn nets(texts: &[&str]) -> Vec<Ipv4Net> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

fn interface(id: u64, active: bool, ranges: &[&str]) -> Interface {
    let path = Some(InterfacePath { instance: HERE, profile: None, interface: InterfaceId(id) });
    Interface { path, active, subnet: None, addresses: vec![[10, 0, 0, 2].into()], ranges: nets(ranges) }
}

fn node(name: &str, instance: Option<u64>, cidr: &str) -> Node {
    let provider_id = instance.map(|id| format!("linode://{id}").into());
    Node { name: name.into(), provider_id, pod_cidrs: vec![cidr.parse().unwrap()], ..Node::default() }
}

fn plan(interfaces: &[Interface], wanted: &[&str], ledger: &Ledger) -> Plan {
    Plan::new(HERE, interfaces, &nets(wanted), &["10.192.0.0/16".parse().unwrap()], ledger)
}

#[test]
fn ranges_of_others_survive_and_a_settled_instance_plans_nothing() {
    let others = ["10.77.0.0/24", "10.192.9.0/24", "10.192.0.0/15"];
    let interfaces = [interface(1, true, &others)];
    let first = plan(&interfaces, &["10.192.0.0/24"], &Ledger::default());
    assert_eq!(first.writes[0].ranges, nets(&[&others[..], &["10.192.0.0/24"]].concat()));
    assert_eq!(first.spare, nets(&["10.192.9.0/24"]));
    assert_eq!(plan(&first.writes[0].applied_to(&interfaces), &["10.192.0.0/24"], &Ledger::default()).writes, []);
}

#[test]
fn a_leftover_goes_once_it_is_in_the_way_of_a_node() {
    let (mut ledger, held) = (Ledger::default(), [interface(1, true, &["10.192.0.0/25", "10.192.9.0/24"])]);
    let removed = |ledger: &Ledger| plan(&held, &["10.192.0.0/24"], ledger).writes[0].removed.len();
    assert_eq!(removed(&ledger), 1);
    ledger.set_spare(&"here".into(), nets(&["10.192.9.0/24"]));
    for cidr in ["10.192.9.0/24", "10.192.9.128/25", "10.192.8.0/23"] {
        // Until the newcomer is matched, it may be this very instance.
        ledger.admit(&node("new", None, cidr));
        assert_eq!(removed(&ledger), 1);
        assert_eq!(ledger.admit(&node("new", Some(2), cidr)), ["here".into()]);
        assert_eq!(removed(&ledger), 2);
        ledger.release(&node("new", Some(2), cidr), Instant::now());
    }
    assert!(ledger.admit(&node("next-door", Some(3), "10.192.10.0/24")).is_empty());
    assert_eq!(removed(&ledger), 1);
}

#[test]
fn a_deleted_nodes_range_is_withdrawn_by_the_one_writer_of_its_instance() {
    let (mut ledger, held) = (Ledger::default(), [interface(1, true, &["10.192.0.0/24", "10.192.1.0/24"])]);
    let (old, renamed) = (node("old", Some(1), "10.192.0.0/24"), node("renamed", Some(1), "10.192.1.0/24"));
    ledger.admit(&old);
    ledger.admit(&renamed);
    assert_eq!(plan(&held, &["10.192.1.0/24"], &ledger).writes, []);

    assert_eq!(&*ledger.release(&old, Instant::now()), "renamed");
    assert_eq!(plan(&held, &["10.192.1.0/24"], &ledger).writes[0].ranges, nets(&["10.192.1.0/24"]));
    assert_eq!(&*ledger.release(&renamed, Instant::now()), "renamed");
    assert_eq!(plan(&held, &[], &ledger).writes[0].ranges, []);

    ledger.admit(&node("third", Some(1), "10.192.2.0/24"));
    assert_eq!(ledger.left_to("renamed"), []);
    let (instance, ranges) = ledger.left_to("third").remove(0);
    ledger.withdrawn(instance, &ranges);
    assert!(ledger.writers().is_empty());
}

#[test]
fn the_active_interface_gets_the_range_after_another_gives_it_up() {
    let held = [interface(1, true, &["10.77.0.0/24"]), interface(2, false, &["10.192.0.0/24", "10.78.0.0/24"])];
    let writes = plan(&held, &["10.192.0.0/24"], &Ledger::default()).writes;
    let lists: Vec<_> = writes.into_iter().map(|write| (write.path.interface.0, write.ranges)).collect();
    assert_eq!(lists, [(2, nets(&["10.78.0.0/24"])), (1, nets(&["10.77.0.0/24", "10.192.0.0/24"]))]);

    let powered_off = [interface(1, false, &[]), interface(2, false, &["10.192.0.0/24"])];
    assert_eq!(plan(&powered_off, &["10.192.0.0/24"], &Ledger::default()).writes, []);
}

#[test]
fn an_empty_read_leads_to_no_write() {
    let plan = plan(&[], &["10.192.0.0/24"], &Ledger::default());
    assert_eq!((plan.writes, plan.homeless), (vec![], nets(&["10.192.0.0/24"])));
}

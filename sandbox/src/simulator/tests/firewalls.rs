//! Firewalls, their rules and their devices.

use super::*;

const FIREWALLS: &str = "/networking/firewalls";

fn firewall(label: &str, inbound: Value) -> Value {
    json!({"label": label, "rules": {"inbound_policy": "DROP", "outbound_policy": "ACCEPT", "inbound": inbound}})
}

fn rule(ports: &str, ipv4: &[&str]) -> Value {
    json!({"action": "ACCEPT", "protocol": "TCP", "ports": ports, "addresses": {"ipv4": ipv4}})
}

#[test]
fn rules_are_bounded_and_read_back_as_written() {
    let (cloud, one) = (cloud(), ["192.0.2.7/24"]);
    for (inbound, field) in [
        (vec![rule("80", &one); 26], "rules.inbound"),
        (vec![rule("80", &[one[0]; 256])], "rules.inbound[0].addresses"),
        (vec![rule("80", &[])], "rules.inbound[0].addresses.ipv4"),
        (vec![rule("80", &["192.0.2.7"])], "rules.inbound[0].addresses.ipv4"),
        (vec![rule(&["1-2"; 8].join(","), &one)], "rules.inbound[0].ports"),
    ] {
        assert_eq!(cloud.blames("POST", FIREWALLS, firewall("wall", json!(inbound))), field);
    }
    assert_eq!(cloud.blames("POST", FIREWALLS, firewall("a--b", json!([]))), "label");

    let inbound = json!([rule("80, 8000-8100", &one)]);
    let rules = &cloud.ok("POST", FIREWALLS, firewall("wall", inbound.clone()))["rules"];
    assert_eq!((&rules["inbound"], rules.get("outbound")), (&inbound, Some(&Value::Null)));
    assert_eq!(cloud.blames("POST", FIREWALLS, firewall("wall", inbound)), "label");
}

#[test]
fn devices_go_with_their_balancer_and_firewalls_stay() {
    let cloud = cloud();
    let [first, second] =
        ["first", "second"].map(|label| cloud.ok("POST", FIREWALLS, firewall(label, json!([])))["id"].clone());
    let path = cloud.new_balancer(json!({"firewall_id": first}));
    let balancer = cloud.balancers()[0].id;
    let device = json!({"id": balancer, "type": "nodebalancer"});
    cloud.blames("POST", &format!("{FIREWALLS}/{first}/devices"), device.clone());

    cloud.set_switches(Switches::strict());
    cloud.blames("POST", &format!("{FIREWALLS}/{second}/devices"), device.clone());
    let replaced = cloud.ok("PUT", &format!("{path}/firewalls"), json!({"firewall_ids": [second]}));
    assert_eq!((&replaced["results"], &replaced["data"][0]["id"]), (&json!(1), &second));
    cloud.set_switches(Switches::default());
    cloud.ok("POST", &format!("{FIREWALLS}/{first}/devices"), device);
    assert_eq!(cloud.firewalls_of(balancer).len(), 2);

    cloud.ok("DELETE", &path, Value::Null);
    assert_eq!(cloud.firewalls().iter().map(|it| it.devices.len()).collect::<Vec<_>>(), [0, 0]);
}

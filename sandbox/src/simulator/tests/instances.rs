//! Instances, their addresses and their routes.

use super::*;

fn legacy_path(instance: &Instance) -> String {
    let interface = instance.vpc.as_ref().unwrap().id;
    format!("/linode/instances/{}/configs/{}/interfaces/{interface}", instance.id, instance.config_id)
}

#[test]
fn a_range_must_be_free_and_inside_the_subnet() {
    let cloud = cloud();
    let subnet = cloud.add_subnet("k8s", "default", "10.0.0.0/16").unwrap().id;
    let [one, two] = ["one", "two"].map(|label| cloud.add_instance(NewInstance::new(label).in_subnet(subnet)).unwrap());
    cloud.ok("PUT", &legacy_path(&one), json!({"ip_ranges": ["10.0.1.0/24"]}));
    cloud.ok("PUT", &legacy_path(&two), json!({"ip_ranges": ["10.0.2.0/24"]}));
    for range in ["10.0.1.128/25", "10.1.0.0/24", "10.0.0.0/24", "10.0.255.0/24", "10.0.4.1/24", "10.0.3.0/24"] {
        let body = json!({"ip_ranges": ["10.0.3.0/24", range]});
        assert_eq!(cloud.blames("PUT", &legacy_path(&two), body), "ip_ranges[1]", "{range}");
    }
    assert!(cloud.set_routes(one.id, &["10.0.2.0/24"]).is_err(), "a refusal keeps the old range claimed");
    assert_eq!(cloud.ok("PUT", &legacy_path(&one), json!({}))["ip_ranges"], json!(["10.0.1.0/24"]));
    assert_eq!(cloud.get("/vpcs/ips")["results"], 4);

    cloud.remove_instance(one.id).unwrap();
    cloud.set_routes(two.id, &["10.0.1.0/24", "10.0.3.0/24"]).unwrap();
    cloud.ok("PUT", &legacy_path(&two), json!({"ip_ranges": []}));
    assert_eq!(cloud.routes(two.id), [""; 0]);
}

#[test]
fn linode_interfaces_have_endpoints_of_their_own() {
    let cloud = cloud();
    let subnet = cloud.add_dual_stack_subnet("k8s", "default", "10.0.0.0/16").unwrap();
    let instance = cloud.add_instance(NewInstance::new("new").in_subnet(subnet.id).with_linode_interfaces()).unwrap();
    let (list, interface) = (format!("/linode/instances/{}/interfaces", instance.id), instance.vpc.clone().unwrap());
    cloud.blames("PUT", &legacy_path(&instance), json!({"ip_ranges": []}));
    let body = json!({"vpc": {"ipv4": {"ranges": [{"range": "10.0.1.0/24"}]}}});
    let written = cloud.ok("PUT", &format!("{list}/{}", interface.id), body);
    assert_eq!(written["vpc"]["ipv4"]["addresses"][0]["address"], "10.0.0.2");
    assert_eq!(cloud.routes(instance.id), ["10.0.1.0/24"]);

    let row = &cloud.get(&format!("/vpcs/{}/ipv6s", subnet.vpc_id))["data"][0];
    assert_eq!(row["ipv6_range"], written["vpc"]["ipv6"]["slaac"][0]["range"]);
    assert_eq!((&row["config_id"], &row["interface_id"]), (&Value::Null, &json!(interface.id)));

    assert_eq!(cloud.get(&list)["interfaces"], cloud.get(&list)["data"]);
    cloud.set_switches(Switches::strict());
    assert!(cloud.get(&list)["data"].is_null());
}

#[test]
fn sharing_sets_the_whole_list_and_ends_with_the_address() {
    let cloud = cloud();
    let body = json!({"region": REGION, "type": "g6-nanode-1", "label": "holder"});
    let holder = cloud.ok("POST", "/linode/instances", body.clone());
    assert_eq!(cloud.blames("POST", "/linode/instances", body), "label");
    let (ips, node) = (format!("/linode/instances/{}/ips", holder["id"]), cloud.add_instance("node").unwrap().id);
    let address = cloud.ok("POST", &ips, json!({"type": "ipv4", "public": true}))["address"].clone();

    assert_eq!(cloud.blames("POST", "/networking/ips/share", json!({"linode_id": node, "ips": ["192.0.2.1"]})), "ips");
    cloud.ok("POST", "/networking/ips/share", json!({"linode_id": node, "ips": [holder["ipv4"][0]]}));
    cloud.ok("POST", "/networking/ips/share", json!({"linode_id": node, "ips": [address]}));
    assert_eq!(json!(cloud.shares(node)), json!([address]));

    let address = address.as_str().unwrap();
    let on_sharer = cloud.owner("DELETE", &format!("/linode/instances/{node}/ips/{address}"), Value::Null);
    assert_eq!(on_sharer.unwrap_err().status, 404);
    cloud.ok("DELETE", &format!("{ips}/{address}"), Value::Null);
    assert!(cloud.shares(node).is_empty());
    cloud.blames("DELETE", &format!("{ips}/{}", holder["ipv4"][0].as_str().unwrap()), Value::Null);
}

//! What is stored in accounts and on Services must stay readable by every later release.

use super::*;

const RECORD_V1: &str = concat!(
    r#"{"v":1,"uid":"5f0c1f4e-7a55-4c0e-9d0b-2f6f3c1a9b77","bgp":true,"creating":true,"creating_firewall":true,"preserve":true,"claim":9,"#,
    r#""balancer":{"id":7,"label":"ccm-4ee961044676","plan":"premium_40gb","hostname":"nb.example","ipv4":"192.0.2.7","#,
    r#""ipv6":"2001:db8::7","subnets":[3],"fixed":{"backend-subnet-id":"3"},"configs":{"443":70},"chains":{"443":5},"#,
    r#""applied":{"balancer":1,"ports":2,"backends":null,"firewall":18446744073709551615}},"#,
    r#""superseded":[6],"own_firewalls":[11],"lent_firewalls":[12]}"#,
);

fn with_record(json: &str) -> Service {
    Service { record: Some(json.into()), ..service(&[], &[443]) }
}

#[test]
fn a_record_of_version_1_opens_whole() {
    assert_eq!(Record::of(&with_record(RECORD_V1)).unwrap().to_json(), RECORD_V1);
}

#[test]
fn a_record_that_is_copied_damaged_or_too_new_is_ignored() {
    for json in
        [&RECORD_V1.replace("5f0c", "0000"), &RECORD_V1[..50], &RECORD_V1.replace(r#""v":1"#, r#""v":2"#), "{}", ""]
    {
        assert_eq!(Record::of(&with_record(json)), None);
    }
}

#[test]
fn labels_and_the_tag_never_change() {
    let mark = Mark::of(&service(&[], &[]).key);
    assert_eq!(mark.balancer_label("ccm"), "ccm-4ee961044676");
    assert_eq!(mark.firewall_label("_a--b__"), "a-b-4ee961044676");
    assert_eq!(mark.firewall_label("--"), "ccm-4ee961044676");
    assert!(mark.is_on("other-prefix-4ee961044676"));
    assert_eq!(ClusterTag::new("1234").as_str(), "ccm:1234");
}

//! Network interfaces of both generations. A route is a range on the VPC interface.

use serde_json::{Value, json};

use super::{Answer, Refusal, Request, TIMESTAMP, found};
use crate::simulator::{Account, Generation, Id, Instance, InterfaceList, VpcInterface};

const NOT_A_RANGE: &str = "Must be an IPv4 range in CIDR form";

fn of_generation<'a>(account: &'a Account, request: &Request, generation: Generation) -> Result<&'a Instance, Refusal> {
    let instance = found(account.instances.get(&request.id(0)?))?;
    match instance.generation == generation {
        true => Ok(instance),
        false => Err(Refusal::because("This Linode uses the other generation of interfaces")),
    }
}

/// The instance whose configuration profile the path names.
fn with_profile<'a>(account: &'a Account, request: &Request) -> Result<&'a Instance, Refusal> {
    let (instance, profile) = (of_generation(account, request, Generation::LegacyConfig)?, request.id(1)?);
    found((instance.config_id == profile).then_some(instance))
}

fn with_id(interfaces: Vec<Value>, id: Id) -> Answer {
    found(interfaces.into_iter().find(|interface| interface["id"] == id))
}

fn show_ipv6(vpc: &VpcInterface) -> Option<Value> {
    let slaac = json!({"range": vpc.ipv6?, "address": vpc.slaac_address()});
    Some(json!({"slaac": [slaac], "ranges": [], "is_public": vpc.ipv6_is_public}))
}

fn legacy_interfaces(instance: &Instance) -> Vec<Value> {
    let show = |id: Id, vpc: Option<&VpcInterface>| {
        json!({
            "id": id,
            "purpose": if vpc.is_some() { "vpc" } else { "public" },
            "primary": vpc.is_none(),
            "active": instance.status != "offline",
            "label": null,
            "ipam_address": null,
            "vpc_id": vpc.map(|it| it.vpc_id),
            "subnet_id": vpc.map(|it| it.subnet_id),
            "ipv4": vpc.map(|it| json!({"vpc": it.address, "nat_1_1": null})),
            "ip_ranges": vpc.map(|it| &it.ranges),
            "ipv6": vpc.and_then(show_ipv6),
        })
    };
    let in_vpc = instance.vpc.as_ref().map(|vpc| show(vpc.id, Some(vpc)));
    [show(instance.public_interface_id, None)].into_iter().chain(in_vpc).collect()
}

fn show_profile(instance: &Instance) -> Value {
    let interfaces = (instance.generation == Generation::LegacyConfig).then(|| legacy_interfaces(instance));
    json!({"id": instance.config_id, "label": "boot", "interfaces": interfaces, "created": TIMESTAMP, "updated": TIMESTAMP})
}

pub fn list_profiles(account: &mut Account, request: &Request) -> Answer {
    let instance = found(account.instances.get(&request.id(0)?))?;
    request.page([instance], &["label", "interfaces.label"], |instance| show_profile(instance))
}

pub fn get_profile(account: &mut Account, request: &Request) -> Answer {
    let profile = request.id(1)?;
    found(account.instances.get(&request.id(0)?).filter(|instance| instance.config_id == profile)).map(show_profile)
}

pub fn list_legacy(account: &mut Account, request: &Request) -> Answer {
    Ok(legacy_interfaces(with_profile(account, request)?).into())
}

pub fn get_legacy(account: &mut Account, request: &Request) -> Answer {
    with_id(legacy_interfaces(with_profile(account, request)?), request.id(2)?)
}

pub fn update_legacy(account: &mut Account, request: &Request) -> Answer {
    let (interface, fields) = (get_legacy(account, request)?, request.fields()?);
    if let Some(ranges) = fields.parsed_list("ip_ranges", "IPv4 ranges in CIDR form")? {
        if interface["purpose"] != "vpc" {
            return Err(fields.refuse("ip_ranges", "Only a VPC interface has ranges"));
        }
        account.set_ranges(request.id(0)?, ranges, "ip_ranges")?;
    }
    get_legacy(account, request)
}

fn linode_interfaces(instance: &Instance) -> Vec<Value> {
    let show = |id: Id, kind: &str, details: Value| {
        let mut interface = json!({"id": id, "version": 1, "public": null, "vlan": null, "vpc": null, "created": TIMESTAMP, "updated": TIMESTAMP});
        interface[kind] = details;
        interface
    };
    let public = instance.public.iter().enumerate().map(|(n, address)| json!({"address": address, "primary": n == 0}));
    let public =
        show(instance.public_interface_id, "public", json!({"ipv4": {"addresses": public.collect::<Value>()}}));
    let in_vpc = instance.vpc.as_ref().map(|vpc| {
        let ranges: Value = vpc.ranges.iter().map(|range| json!({"range": range})).collect();
        let ipv4 = json!({"addresses": [{"address": vpc.address, "primary": true}], "ranges": ranges});
        show(
            vpc.id,
            "vpc",
            json!({"vpc_id": vpc.vpc_id, "subnet_id": vpc.subnet_id, "ipv4": ipv4, "ipv6": show_ipv6(vpc)}),
        )
    });
    [public].into_iter().chain(in_vpc).collect()
}

pub fn list(account: &mut Account, request: &Request) -> Answer {
    let interfaces = linode_interfaces(of_generation(account, request, Generation::Linode)?);
    let shape = account.switches.interface_list;
    let mut answer = match shape {
        InterfaceList::Named => json!({}),
        _ => request.page(&interfaces, &[], |interface| (*interface).clone())?,
    };
    if shape != InterfaceList::Paginated {
        answer["interfaces"] = interfaces.into();
    }
    Ok(answer)
}

pub fn get(account: &mut Account, request: &Request) -> Answer {
    with_id(linode_interfaces(of_generation(account, request, Generation::Linode)?), request.id(1)?)
}

pub fn update(account: &mut Account, request: &Request) -> Answer {
    let (interface, fields) = (get(account, request)?, request.fields()?);
    let Some(vpc) = fields.object("vpc")? else { return Ok(interface) };
    if interface["vpc"].is_null() {
        return Err(fields.refuse("vpc", "This is not a VPC interface"));
    }
    if let Some(entries) = vpc.object("ipv4")?.map(|ipv4| ipv4.objects("ranges")).transpose()?.flatten() {
        let ranges = entries.iter().map(|entry| entry.require("range", |it, key| it.parsed(key, NOT_A_RANGE)));
        account.set_ranges(request.id(0)?, Refusal::gather(ranges)?, "vpc.ipv4.ranges")?;
    }
    get(account, request)
}

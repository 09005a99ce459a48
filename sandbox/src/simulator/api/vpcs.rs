//! `/vpcs`, which is read-only here.

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::{Answer, Refusal, Request, TIMESTAMP, found};
use crate::simulator::{Account, Generation, Id, Instance, Subnet, Vpc, VpcInterface, VpcLink};

const SUBNET_FIELDS: &[&str] = &["id", "label", "created", "updated", "vpc_type"];
const ROW_FIELDS: &[&str] = &["active", "config_id", "linode_id", "nodebalancer_id", "region", "vpc_id", "subnet_id"];

fn show(account: &Account, vpc: &Vpc) -> Value {
    let ipv6: Vec<_> = account.subnets_of(vpc.id).filter_map(|subnet| Some(json!({"range": subnet.ipv6?}))).collect();
    json!({
        "id": vpc.id,
        "label": vpc.label,
        "description": "",
        "region": vpc.region,
        "vpc_type": "regular",
        "ipv6": (!ipv6.is_empty()).then_some(ipv6),
        "subnets": account.subnets_of(vpc.id).map(|subnet| show_subnet(account, subnet)).collect::<Value>(),
        "created": TIMESTAMP,
        "updated": TIMESTAMP,
    })
}

fn show_subnet(account: &Account, subnet: &Subnet) -> Value {
    let linode = |instance: &Instance| {
        let interface = instance.vpc.as_ref().filter(|interface| interface.subnet_id == subnet.id)?;
        let interface = json!({"id": interface.id, "config_id": config_id(instance), "active": is_active(instance)});
        Some(json!({"id": instance.id, "interfaces": [interface]}))
    };
    let links = links(account).filter(|link| link.subnet_id == subnet.id);
    json!({
        "id": subnet.id,
        "label": subnet.label,
        "ipv4": subnet.ipv4,
        "ipv6": subnet.ipv6.map(|range| [json!({"range": range})]),
        "linodes": account.instances.values().filter_map(linode).collect::<Value>(),
        "nodebalancers": links.map(|it| json!({"id": it.nodebalancer_id, "ipv4_range": it.ipv4_range})).collect::<Value>(),
        "created": TIMESTAMP,
        "updated": TIMESTAMP,
    })
}

fn links(account: &Account) -> impl Iterator<Item = &VpcLink> {
    account.balancers.values().flat_map(|balancer| &balancer.vpcs)
}

fn config_id(instance: &Instance) -> Option<Id> {
    (instance.generation == Generation::LegacyConfig).then_some(instance.config_id)
}

fn is_active(instance: &Instance) -> bool {
    instance.status != "offline"
}

pub fn list(account: &mut Account, request: &Request) -> Answer {
    let filterable = [SUBNET_FIELDS, &["region", "subnets."]].concat();
    request.page(account.vpcs.values(), &filterable, |vpc| show(account, vpc))
}

pub fn get(account: &mut Account, request: &Request) -> Answer {
    Ok(show(account, found(account.vpcs.get(&request.id(0)?))?))
}

pub fn list_subnets(account: &mut Account, request: &Request) -> Answer {
    let vpc = found(account.vpcs.get(&request.id(0)?))?;
    request.page(account.subnets_of(vpc.id), SUBNET_FIELDS, |subnet| show_subnet(account, subnet))
}

pub fn get_subnet(account: &mut Account, request: &Request) -> Answer {
    let id = request.id(1)?;
    Ok(show_subnet(account, found(account.subnets_of(request.id(0)?).find(|subnet| subnet.id == id))?))
}

/// One line of a listing of VPC addresses.
pub enum Row<'a> {
    Address(&'a Instance, &'a VpcInterface),
    Range(&'a Instance, &'a VpcInterface, Ipv4Net),
    Ipv6(&'a Instance, &'a VpcInterface),
    Balancer(&'a VpcLink),
}

impl Row<'_> {
    fn instance(&self) -> Option<(&Instance, &VpcInterface)> {
        match *self {
            Self::Address(it, interface) | Self::Range(it, interface, _) | Self::Ipv6(it, interface) => {
                Some((it, interface))
            }
            Self::Balancer(_) => None,
        }
    }

    /// The ids of its VPC and subnet.
    fn place(&self) -> (Id, Id) {
        match self {
            Self::Address(_, it) | Self::Range(_, it, _) | Self::Ipv6(_, it) => (it.vpc_id, it.subnet_id),
            Self::Balancer(link) => (link.vpc_id, link.subnet_id),
        }
    }

    pub fn show(&self, account: &Account) -> Value {
        let ((vpc_id, subnet_id), owner) = (self.place(), self.instance());
        let mut row = json!({
            "address": null,
            "address_range": null,
            "vpc_id": vpc_id,
            "subnet_id": subnet_id,
            "region": account.vpcs.get(&vpc_id).map(|vpc| &vpc.region),
            "linode_id": owner.map(|(instance, _)| instance.id),
            "config_id": owner.and_then(|(instance, _)| config_id(instance)),
            "interface_id": owner.map(|(_, interface)| interface.id),
            "nodebalancer_id": null,
            "active": owner.is_none_or(|(instance, _)| is_active(instance)),
            "nat_1_1": null,
        });
        match self {
            Self::Address(_, interface) => row["address"] = json!(interface.address),
            Self::Range(_, _, range) => row["address_range"] = json!(range),
            Self::Ipv6(_, interface) => {
                row["nat_1_1"] = json!("");
                row["ipv6_range"] = json!(interface.ipv6);
                row["ipv6_is_public"] = json!(interface.ipv6_is_public);
                row["ipv6_addresses"] = json!([{"slaac_address": interface.slaac_address()}]);
            }
            Self::Balancer(link) => {
                row["address_range"] = json!(link.ipv4_range);
                row["nodebalancer_id"] = json!(link.nodebalancer_id);
            }
        }
        row
    }
}

pub fn ipv4_rows(instance: &Instance) -> impl Iterator<Item = Row<'_>> {
    instance.vpc.iter().flat_map(move |interface| {
        let ranges = interface.ranges.iter().map(move |range| Row::Range(instance, interface, *range));
        [Row::Address(instance, interface)].into_iter().chain(ranges)
    })
}

pub fn ipv6_row(instance: &Instance) -> Option<Row<'_>> {
    instance.vpc.as_ref().filter(|interface| interface.ipv6.is_some()).map(|interface| Row::Ipv6(instance, interface))
}

pub fn list_ipv4(account: &mut Account, request: &Request) -> Answer {
    let rows = account.instances.values().flat_map(ipv4_rows).chain(links(account).map(Row::Balancer));
    page_of_rows(account, request, rows)
}

pub fn list_ipv6(account: &mut Account, request: &Request) -> Answer {
    page_of_rows(account, request, account.instances.values().filter_map(ipv6_row))
}

/// Of the VPC in the path, or of all if it names none.
fn page_of_rows<'a>(account: &Account, request: &Request, rows: impl Iterator<Item = Row<'a>>) -> Answer {
    let named = || Ok::<_, Refusal>(found(account.vpcs.get(&request.id(0)?))?.id);
    let vpc = (!request.parameters.is_empty()).then(named).transpose()?;
    let shortcut = |row: &Row, field: &str| match field {
        "vpc_id" => Some(json!(row.place().0)),
        "subnet_id" => Some(json!(row.place().1)),
        "linode_id" => Some(json!(row.instance().map(|(instance, _)| instance.id))),
        _ => None,
    };
    let rows = rows.filter(|row| vpc.is_none_or(|vpc| row.place().0 == vpc));
    request.page_by(rows, ROW_FIELDS, shortcut, |row| row.show(account))
}

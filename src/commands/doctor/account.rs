//! The checks that ask Linode.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use actors::{Config, Context, Error, gateway::Priority};
use futures::{StreamExt, TryStreamExt, stream};
use linode::{Client, List, instances::Instance};
use plan::text::some_of;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::{
    finding::{Finding, Outcome},
    or_ok,
};
use crate::{
    commands::counted,
    settings::{flags, variables},
    token_health,
};

/// Far below the limit for a request, since a person waits.
const PATIENCE: Duration = Duration::from_secs(15);

/// Whether it may write cannot be learnt without writing.
pub async fn token(client: &Client, config: &Config) -> Vec<Finding> {
    let setting = client.token_setting();
    let silence = |_| Err(linode::Error::NoReply(format!("waited {PATIENCE:?}")));
    match timeout(PATIENCE, token_health::check(client)).await.unwrap_or_else(silence) {
        Ok(()) => {}
        Err(error) if error.status() == Some(401) => {
            let remedy = format!("put a personal access token that has not expired in {setting}");
            return vec![Finding::fault(format!("Linode rejects the token in {setting}: {error}"), remedy)];
        }
        Err(error) => {
            return vec![Finding::fault(error, format!("check {}, proxies, DNS and firewalls", variables::URL))];
        }
    }
    let mut refusals = vec![("Linodes", Outcome::Fault, refusal(client, linode::instances::list()).await)];
    if config.services.as_ref().is_some_and(|services| services.bgp.is_none()) {
        refusals.push(("NodeBalancers", Outcome::Fault, refusal(client, linode::balancers::list()).await));
        refusals.push(("Firewalls", Outcome::Warning, refusal(client, linode::firewalls::list()).await));
    }
    let findings = refusals.into_iter().filter_map(|(scope, result, error)| {
        let detail = format!("the token in {setting} cannot read {scope}: {}", error?);
        Some(Finding { result, ..Finding::fault(detail, format!("use a token with the scope {scope}: Read/Write")) })
    });
    or_ok(findings.collect(), format!("the token in {setting} can read; its right to write is not tested"))
}

/// Asks for the first page only.
async fn refusal<T: DeserializeOwned>(client: &Client, list: List<T>) -> Option<linode::Error> {
    client.send(&list.page(1)).await.result.err().filter(|error| matches!(error.status(), Some(401 | 403)))
}

pub async fn region(context: &Context) -> Result<Vec<Finding>, Error> {
    let (region, setting) = (&context.config.policy.region, variables::REGION);
    let nodes = context.nodes.all();
    let ids: HashSet<_> = nodes.iter().filter_map(|node| node.instance_id()).collect();
    let names: HashSet<_> = nodes.iter().filter(|node| node.instance_id().is_none()).map(|node| &*node.name).collect();
    let all = context.gateway.reader(Priority::Edit).list(linode::instances::list()).await?;
    let is_node = |instance: &&Instance| ids.contains(&instance.id) || names.contains(instance.label.as_str());
    let (subject, instances): (_, Vec<_>) = match all.iter().any(|instance| is_node(&instance)) {
        true => ("the Nodes' Linodes", all.iter().filter(is_node).collect()),
        false => ("the account's Linodes", all.iter().collect()),
    };
    let mut regions = BTreeMap::<&str, usize>::new();
    instances.iter().for_each(|instance| *regions.entry(&instance.region).or_default() += 1);
    let spread = some_of(regions.iter().map(|(region, count)| format!("{region} ({count})")));
    let detail = format!("{setting} is {region:?}, and {subject} are in {spread}");
    Ok(vec![match regions.iter().max_by_key(|(_, count)| **count) {
        None => Finding::skipped("the token sees no Linode to compare with", "check that it is the right account's"),
        Some((most, _)) if !regions.contains_key(region.as_str()) => {
            Finding::fault(detail, format!("set {setting}={most}; a NodeBalancer reaches only its own region"))
        }
        Some(_) if regions.len() > 1 && instances.iter().any(is_node) => {
            Finding::warning(detail, "keep Nodes of other regions out of load balancers")
        }
        Some(_) => Finding::ok(detail),
    }])
}

pub async fn vpcs(context: &Context) -> Result<Vec<Finding>, Error> {
    let (vpcs, policy) = (context.vpcs.configured().await?, &context.config.policy);
    if let Some(subnet) = &policy.backend_subnet {
        context.vpcs.subnet(subnet, flags::BACKEND_SUBNET_NAME.name).await?;
    }
    let findings = vpcs.iter().map(|vpc| {
        let subnets = some_of(vpc.subnets.iter().map(|subnet| &subnet.label));
        let detail = format!("{:?} is in {}, and these subnets count: {subnets}", vpc.label, vpc.region);
        match vpc.region == policy.region {
            true => Finding::ok(detail),
            false => {
                Finding::fault(detail, format!("name a VPC in {}, or change {}", policy.region, variables::REGION))
            }
        }
    });
    Ok(or_ok(findings.collect(), "none is configured"))
}

pub async fn nodes(context: &Context) -> Result<Vec<Finding>, Error> {
    const REMEDY: &str = "name the Node after its Linode's label, or give the kubelet --provider-id=linode://ID";
    let (mut nodes, began) = (context.nodes.all(), Instant::now());
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    let previews = stream::iter(&nodes).map(|node| actors::node::preview(context, node, began));
    let previews: Vec<_> = previews.buffered(64).try_collect().await?;
    let findings = nodes.iter().zip(&previews).filter_map(|(node, preview)| {
        Some(Finding::of_message(Outcome::Fault, &format!("{}: {}", node.name, preview.problem.as_ref()?), REMEDY))
    });
    Ok(or_ok(findings.collect(), format!("{}, none without its Linode", counted(previews.len(), "Node"))))
}

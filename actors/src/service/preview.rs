//! What the Service actor would change, from the same look-ups and planners. Nothing here writes.

use std::collections::BTreeMap;

use plan::service::{Disposal, Invalid, Plan, Record, Scope, Service, Step, status};

use super::{Desire, Failure, Held, Secrets, account::Account};
use crate::{
    Context, Error,
    gateway::{Caller, Priority},
};

/// The changes in words, or why the Service cannot be served. The record and the condition do not count as changes.
pub async fn preview(context: &Context, service: &Service) -> Result<Result<Vec<String>, String>, Error> {
    let record = Record::or_new(service);
    let linode: Caller = context.gateway.reader(Priority::Edit);
    let account = Account { context, linode: &linode, service, record: &record };
    let outcome =
        if service.wants_balancer(&context.config.policy) { serving(account).await } else { deletion(account).await };
    match outcome {
        Ok(changes) => Ok(Ok(changes)),
        Err(Failure { error: Error::Unservable(why) | Error::Setting(why), .. }) => Ok(Err(why)),
        Err(failure) => Err(failure.error),
    }
}

async fn deletion(account: Account<'_>) -> Result<Vec<String>, Failure> {
    let service = account.service;
    if !service.deleting && service.spec.kind == plan::service::ServiceType::LoadBalancer {
        return Ok(Vec::new());
    }
    let disposal = Disposal::remembering(service, account.record);
    let mut changes = Vec::new();
    if let Some(balancer) = account.current().await?.filter(|it| account.check_right(it).is_ok()) {
        changes.push(retirement(&balancer, disposal));
        if !disposal.preserve {
            changes.extend(
                balancer
                    .ipv4
                    .filter(|_| disposal.release_address)
                    .map(|ip| format!("release the reserved address {ip}")),
            );
            let known = account.firewalls(Some(balancer.id)).await?;
            changes.extend(
                account.judge(Some(balancer.id), &known).disposal(None).map(|id| Step::DeleteFirewall(id).to_string()),
            );
        }
    }
    changes.push("remove the finalizer".into());
    Ok(changes)
}

fn retirement(balancer: &linode::balancers::NodeBalancer, disposal: Disposal) -> String {
    format!(
        "{} NodeBalancer {} ({})",
        if disposal.preserve { "preserve and let go of" } else { "delete" },
        balancer.id,
        balancer.label
    )
}

async fn serving(account: Account<'_>) -> Result<Vec<String>, Failure> {
    let Account { context, service, .. } = account;
    let (policy, refused) = (&context.config.policy, BTreeMap::new());
    let current = account.current().await?;
    if current.is_none() && context.config.services.as_ref().is_some_and(|services| services.bgp.is_some()) {
        return Ok(Vec::new());
    }
    let desire = Desire::of(context, service, &mut Secrets::default()).await?;
    let balancer = match desire.intent.disposal.balancer_id {
        Some(id) => Some(account.named(id).await?),
        None => current.clone(),
    };
    let known = account.firewalls_for(balancer.as_ref().map(|it| it.id), &desire.intent.firewall).await?;
    let Some(balancer) = balancer else {
        if !desire.intent.creation.faults.is_empty() {
            return Err(Invalid(desire.intent.creation.faults).into());
        }
        let wanted = desire.wanted(context, &service.key, None, &refused).await?;
        let mut changes: Vec<_> =
            account.judge(None, &known).plan(&wanted, &policy.prefix).steps.iter().map(Step::to_string).collect();
        let (label, ports) = (wanted.mark().balancer_label(&policy.prefix), Vec::from_iter(wanted.intent.ports.keys()));
        let (plan, backends) = (wanted.intent.creation.plan, wanted.hosts.list.len());
        changes
            .push(format!("create the {plan} NodeBalancer {label} with the ports {ports:?} and {backends} backends"));
        return Ok(changes);
    };
    account.check_right(&balancer)?;

    let Held { mut recorded, mut live, .. } = Held::new(balancer, service);
    live.chains =
        account.record.balancer.iter().filter(|it| it.id == recorded.id).flat_map(|it| it.chains.clone()).collect();
    if desire.subnet.is_some() {
        recorded.subnets = Some(account.backend_subnets(recorded.id).await?);
    }
    let wanted = desire.wanted(context, &service.key, Some(&recorded), &refused).await?;
    let mut steps = loop {
        match Plan::new(&wanted, &live, Scope::All) {
            Plan { reads, steps } if reads.is_empty() => break steps,
            Plan { reads, .. } => account.read(&mut live, &reads).await?,
        }
    };
    steps.extend(account.judge(Some(recorded.id), &known).plan(&wanted, &policy.prefix).steps);
    steps.sort_by_key(Step::stage);
    let mut changes: Vec<_> = steps.iter().map(|step| format!("NodeBalancer {}: {step}", recorded.id)).collect();
    let ingress = status::ingress(&wanted.intent, &live.balancer);
    if !status::is_published(service, &ingress) {
        let names: Vec<_> =
            ingress.iter().filter_map(|entry| entry.ip.as_deref().or(entry.hostname.as_deref())).collect();
        changes.push(format!("publish {} in the status", names.join(" and ")));
    }
    changes.extend(current.filter(|it| it.id != recorded.id).map(|former| retirement(&former, wanted.intent.disposal)));
    Ok(changes)
}

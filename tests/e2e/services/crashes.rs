//! A Service's whole life, again and again, with one more of its Linode calls going wrong each time.

use anyhow::ensure;
use rand::{Rng, SeedableRng, rngs::StdRng};
use sandbox::{Fault, When, simulator::Switches};

use super::*;

#[tokio::test]
async fn a_crash_at_any_call_leaks_nothing_and_touches_nothing_foreign() -> Result<()> {
    at_every_call(Fault::HoldReply, 1).await
}

#[tokio::test]
async fn a_lost_reply_at_any_call_leaks_nothing_and_touches_nothing_foreign() -> Result<()> {
    at_every_call(Fault::LoseReply, 2).await
}

async fn at_every_call(fault: Fault, seed: u64) -> Result<()> {
    let launch = alone(&["--linode-retry-initial=10ms"]).env("LINODE_REQUEST_TIMEOUT_SECONDS", "5");
    let (world, mut replica) = running(&launch).await?;
    let (lent, bystander) =
        (users_firewall(&world, "lent")?, users_balancer(&world, "ccm-0123456789ab", &["kubernetes"])?);
    let foreign = || format!("{:?} {:?}", world.cloud.balancers(), world.cloud.firewalls());
    let (before, mut random) = (foreign(), StdRng::seed_from_u64(seed));
    for call in 1.. {
        world.cloud.set_switches(Switches { one_firewall_per_balancer: random.random(), ..Switches::default() });
        let struck = world.cloud.inject(When::any().nth(call), fault);
        let crash = async {
            while fault != Fault::HoldReply || struck.hits() == 0 {
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
            replica.kill();
            struck.release();
            replica = world.launch(&launch)?;
            std::future::pending().await
        };
        let name = format!("web-{call}");
        let outcome: Result<()> = tokio::select! {
            lived = live(&world, &name, lent, random.random()) => lived,
            failed = crash => failed,
        };
        struck.release();
        outcome.map_err(|error| error.context(format!("seed {seed}, {fault:?} at call {call}")))?;
        ensure!(foreign() == before, "seed {seed}, {fault:?} at call {call}: the account is {}", foreign());
        if struck.hits() == 0 {
            ensure!(call > 20, "a life took only {call} calls");
            break;
        }
    }
    let bystander = format!("/nodebalancers/{bystander}");
    ensure!(!world.cloud.writes_since(0).iter().any(|call| call.path.starts_with(&bystander)));
    Ok(())
}

async fn live(world: &World, name: &str, lent: Id, ends_by_type: bool) -> Result<()> {
    let settles = async |ports: &[u16], guarded_by_lent: bool| {
        world
            .eventually("one NodeBalancer is as asked, behind one firewall", async || {
                let balancer = world.balancer_of(name).await?;
                let guards: Vec<_> = world.cloud.firewalls_of(balancer.id).iter().map(|it| it.id == lent).collect();
                ensure!(balancer.ports() == ports && balancer.configs.iter().all(|config| config.backends.len() == 2));
                ensure!(
                    guards == [guarded_by_lent] && world.cloud.firewalls().len() == 2 - usize::from(guarded_by_lent)
                );
                ensure!(world.cloud.balancers().len() == 2);
                Ok(balancer.id)
            })
            .await
    };
    world.create_service(name, &[80], &[ACL]).await?;
    let first = settles(&[80], false).await?;

    world.annotate(name, &[("firewall-id", &lent.to_string()), ("throttle", "4"), ("check-type", "none")]).await?;
    world.set_ports(name, &[443]).await?;
    ensure!(settles(&[443], true).await? == first);
    world.remove_annotation(name, "firewall-id").await?;
    ensure!(settles(&[443], false).await? == first);

    let second = users_balancer(world, name, &[])?;
    world.annotate(name, &[("nodebalancer-id", &second.to_string())]).await?;
    ensure!(settles(&[443], false).await? == second);

    if ends_by_type {
        world.patch_service(name, json!({"spec": {"type": "NodePort"}})).await?;
        world
            .until("the finalizer is gone", async || Ok(world.service(name).await?.metadata.finalizers.is_none()))
            .await?;
    }
    world.delete_service(name).await?;
    world.await_service_gone(name).await
}

#[tokio::test]
async fn an_acl_that_is_taken_back_after_a_crash_leaves_no_firewall() -> Result<()> {
    let (world, first) = running(&alone(&[])).await?;
    serve(&world, "web", &[80], &[]).await?;
    let attach = world.cloud.inject(When::call("POST", "/networking/firewalls/*/devices"), Fault::HoldReply);
    world.annotate("web", &[ACL]).await?;
    world.until("the firewall is attached", async || Ok(attach.hits() == 1)).await?;
    first.kill();
    world.remove_annotation("web", ACL.0).await?;
    world.launch(&alone(&[]))?;
    world.until("the firewall is gone", async || Ok(world.cloud.firewalls().is_empty())).await
}

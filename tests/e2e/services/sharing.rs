//! NodeBalancers that more than one party has an eye on.

use anyhow::ensure;

use super::*;

#[tokio::test]
async fn of_services_that_name_one_nodebalancer_one_has_it() -> Result<()> {
    let launch = Launch::new().short_leases();
    let (world, _) = running(&launch).await?;
    world.launch(&launch)?;
    world.await_spread().await?;
    let id = users_balancer(&world, "shared", &[])?;
    let (names, text) = (["one", "two", "three", "four", "five", "six"], id.to_string());
    let named = [("nodebalancer-id", text.as_str())];
    let create = async |(name, port): (&str, u16)| world.create_service(name, &[port], &named).await;
    futures::future::try_join_all(names.into_iter().zip(81..).map(create)).await?;

    let served = async || {
        anyhow::Ok(Vec::from_iter(
            world.all_services().await?.into_iter().filter(|it| !sandbox::world::services::ingress(it).is_empty()),
        ))
    };
    world.until("one is served", async || Ok(served().await?.len() == 1)).await?;
    let winner = served().await?.remove(0).metadata.name.unwrap_or_default();
    for loser in names.into_iter().filter(|name| *name != winner) {
        world.await_warning(loser, &format!("is in use by the Service default/{winner}")).await?;
        world.delete_service(loser).await?;
        world.await_service_gone(loser).await?;
    }
    ensure!(world.balancer_of(&winner).await?.id == id);
    ensure!(world.cloud.writes_since(0).iter().filter(|call| call.path.ends_with("/configs")).count() == 1);

    let theirs = users_balancer(&world, "ccm-0123456789ab", &["ccm:00000000-0000-0000-0000-000000000000"])?;
    world.annotate(&winner, &[("nodebalancer-id", &theirs.to_string())]).await?;
    world.await_warning(&winner, "of another cluster").await?;
    world.delete_service(&winner).await?;
    world.await_service_gone(&winner).await?;
    ensure!(world.cloud.balancers().iter().map(|it| it.id).eq([theirs]));
    Ok(())
}

#[tokio::test]
async fn a_nodebalancer_outlives_a_wiped_record_and_a_dropped_class_but_not_its_service() -> Result<()> {
    let (world, first) = running(&alone(&["--load-balancer-class=linode.com/own"])).await?;
    world.create_service_with("classed", &[80], &[], json!({"spec": {"loadBalancerClass": "linode.com/own"}})).await?;
    let (classed, web) = (world.await_balancer("classed").await?, serve(&world, "web", &[80], &[ACL]).await?);
    first.kill();
    let wipe = json!({"metadata": {"finalizers": null, "annotations": {"linode-ccm/record": null}}});
    world.patch_service("web", wipe.clone()).await?;
    world
        .services()
        .patch_status("web", &Default::default(), &kube::api::Patch::Merge(json!({"status": {"loadBalancer": null}})))
        .await?;

    world.launch(&alone(&[]))?;
    ensure!(world.await_balancer("web").await?.id == web.id && world.cloud.firewalls().len() == 1);
    world.patch_service("web", wipe).await?;
    world.delete_service("web").await?;
    world
        .until("only the other class's is left", async || {
            Ok(world.cloud.firewalls().is_empty() && world.cloud.balancers().iter().map(|it| it.id).eq([classed.id]))
        })
        .await?;
    world.delete_service("classed").await?;
    world.await_service_gone("classed").await?;
    ensure!(world.cloud.balancers().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_change_of_type_deletes_nothing_that_is_preserved_or_was_never_the_services() -> Result<()> {
    let (world, _) = running(&alone(&[])).await?;
    let becomes_node_port = async |name| {
        let annotations = json!({"service.beta.kubernetes.io/linode-loadbalancer-preserve": null});
        world
            .patch_service(name, json!({"metadata": {"annotations": annotations}, "spec": {"type": "NodePort"}}))
            .await?;
        world
            .until("the finalizer is gone", async || Ok(world.service(name).await?.metadata.finalizers.is_none()))
            .await
    };
    let by_hand = users_balancer(&world, "by-hand", &["kubernetes"])?;
    world
        .create_service("invalid", &[80], &[("nodebalancer-id", &by_hand.to_string()), ("check-type", "ping")])
        .await?;
    await_reason(&world, "invalid", "InvalidSettings").await?;
    becomes_node_port("invalid").await?;

    let preserved = serve(&world, "first", &[80], &[("preserve", "true")]).await?.id;
    becomes_node_port("first").await?;
    serve(&world, "heir", &[3000], &[("nodebalancer-id", &preserved.to_string())]).await?;
    world.patch_service("first", json!({"spec": {"type": "LoadBalancer"}})).await?;
    ensure!(world.await_balancer("first").await?.id != preserved);
    world.delete_service("first").await?;
    world.await_service_gone("first").await?;
    ensure!(world.cloud.balancers().iter().map(|it| it.id).eq([by_hand, preserved]));
    ensure!(world.balancer_of("heir").await?.ports() == [3000]);
    Ok(())
}

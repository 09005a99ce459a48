//! Every Node gets a block of its own, or a Warning that says why not.

mod proxy;

use anyhow::{Result, ensure};
use kube::ResourceExt;
use sandbox::{Launch, NewInstance, World, world::nodes::pod_cidrs};
use serde_json::json;

use self::proxy::HoldingProxy;
use crate::support;

const IPV4_ONLY: [&str; 2] = ["--allocate-node-cidrs", "--disable-ipv6-node-cidr-allocation"];

async fn cidrs_of(world: &World, name: &str) -> Result<Vec<String>> {
    Ok(pod_cidrs(&world.node(name).await?).to_vec())
}

async fn await_cidrs(world: &World, name: &str) -> Result<Vec<String>> {
    world.until(&format!("{name} has a pod CIDR"), async || Ok(!cidrs_of(world, name).await?.is_empty())).await?;
    cidrs_of(world, name).await
}

#[tokio::test]
async fn a_small_pool_is_handed_out_once_and_a_block_returns_only_when_its_node_is_gone() -> Result<()> {
    let world = support::world().await?;
    world.cloud.add_subnet("k8s", "default", "10.0.0.0/16")?;
    let held = json!({
        "metadata": { "finalizers": ["example.com/drain"] },
        "spec": { "podCIDRs": ["10.0.255.160/27"] },
    });
    world.register_node("held", held).await?;
    world.register_node("stray", json!({ "spec": { "podCIDRs": ["172.16.0.0/24"] } })).await?;
    world.register_node("a", json!({ "status": { "capacity": { "pods": "110" } } })).await?;
    let flags = ["--vpc-names=k8s", "--cluster-cidr=10.0.255.128/25", "--node-cidr-mask-size-ipv4=27"];
    let replica = world.launch(&Launch::new().serving().flags(IPV4_ONLY).flags(flags))?;

    assert_eq!(await_cidrs(&world, "a").await?, ["10.0.255.128/27"]);
    assert!(world.node("a").await?.annotations().keys().all(|key| !key.contains("pod-cidr")));
    world.await_warning("a", "set the kubelet's max-pods to 16").await?;
    world.await_warning("stray", "outside --cluster-cidr=10.0.255.128/25").await?;
    world.register_node("b", json!({})).await?;
    assert_eq!(await_cidrs(&world, "b").await?, ["10.0.255.192/27"]);

    // The fourth block ends on the subnet's last address, so the pool is full now.
    world.delete_node("held").await?;
    world.register_node("c", json!({})).await?;
    world.await_warning("c", "CIDRNotAvailable: no pod CIDR is left").await?;
    assert!(cidrs_of(&world, "c").await?.is_empty());
    world
        .eventually("the metrics show a full pool", async || {
            let metrics = replica.metrics().await?;
            let names = [
                "node_ipam_controller_cirdset_max_cidrs",
                "node_ipam_controller_cidrset_usage_cidrs",
                "linode_ccm_pod_cidr_nodes_waiting",
            ];
            let figures = names.map(|name| metrics.sum(name, &[]));
            ensure!(figures == [Some(4.0), Some(1.0), Some(1.0)], "they are {figures:?}");
            Ok(())
        })
        .await?;

    world.patch_node("held", json!({ "metadata": { "finalizers": null } })).await?;
    assert_eq!(await_cidrs(&world, "c").await?, ["10.0.255.160/27"]);
    assert!(replica.log().contains("4 nodes of 32 addresses"));
    Ok(())
}

#[tokio::test]
async fn an_old_allocators_patch_that_arrives_after_the_takeover_is_void() -> Result<()> {
    let world = support::world().await?;
    let proxy = HoldingProxy::open(&world).await?;
    let one_block = Launch::new().short_leases().flags(IPV4_ONLY).flags(["--cluster-cidr=10.192.0.0/24"]);
    // Neither Node has a Linode, so nothing but the allocators writes to them.
    world.register_node("late", json!({})).await?;
    let old = world.launch(&one_block.clone().flags([format!("--master={}", proxy.url)]))?;
    world.until("the patch is held", async || Ok(proxy.holds_a_patch())).await?;
    world.await_warning("late", "CIDRAssignmentFailed").await?;

    // The old allocator cannot know whether its patch landed, so it keeps the block for that Node.
    world.register_node("early", json!({})).await?;
    world.await_warning("early", "no pod CIDR is left").await?;

    // The new one knows of no patch, and serves Nodes in the order of their names.
    old.kill();
    world.launch(&one_block)?;
    assert_eq!(await_cidrs(&world, "early").await?, ["10.192.0.0/24"]);
    assert_eq!(proxy.deliver().await?, 409);
    assert!(cidrs_of(&world, "late").await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn ipv6_blocks_come_from_each_linode_and_one_without_ipv6_takes_nothing() -> Result<()> {
    let world = support::world().await?;
    let dual = world.cloud.add_dual_stack_subnet("k8s", "default", "10.0.0.0/16")?.id;
    let plain = world.cloud.add_subnet("k8s", "plain", "10.1.0.0/16")?.id;
    let instance = |n: usize| {
        let instance = NewInstance::new(format!("node-{n}")).in_subnet(dual);
        if n.is_multiple_of(2) { instance.with_linode_interfaces() } else { instance }
    };
    let mut linodes = Vec::new();
    for n in 0..6 {
        let linode = world.cloud.add_instance(instance(n))?;
        world
            .register_node(&linode.label, json!({ "spec": { "providerID": format!("linode://{}", linode.id) } }))
            .await?;
        linodes.push(linode);
    }
    world.join(NewInstance::new("ipv4-only").in_subnet(plain)).await?;
    world.start(&[
        "--allocate-node-cidrs",
        "--cluster-cidr=10.192.0.0/21",
        "--vpc-names=k8s",
        "--subnet-names=default,plain",
    ])?;

    world.await_warning("ipv4-only", "--disable-ipv6-node-cidr-allocation").await?;
    for linode in &linodes {
        await_cidrs(&world, &linode.label).await?;
    }
    let asks_a_linode = |path: &str| linodes.iter().any(|it| path == format!("/linode/instances/{}/configs", it.id));
    assert!(!world.cloud.calls().iter().any(|call| asks_a_linode(&call.path)), "a batch shares one listing");

    // These two are asked about one by one, and need the last two blocks.
    linodes.extend(world.join_all([instance(6), instance(7)]).await?);
    for linode in &linodes {
        let range = linode.vpc.as_ref().and_then(|vpc| vpc.ipv6).expect("a dual-stack interface");
        let start = std::net::Ipv6Addr::from_bits(range.network().to_bits() | 0xc_0000_0000);
        assert_eq!(await_cidrs(&world, &linode.label).await?[1..], [format!("{start}/112")]);
    }
    assert!(cidrs_of(&world, "ipv4-only").await?.is_empty());
    Ok(())
}

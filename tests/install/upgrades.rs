//! One release through its life: from the Go chart to this one, through rollouts, and back.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use sandbox::Launch;
use serde_json::{Value, json};

use crate::support::cluster::{Cluster, SYSTEM, TOKEN, credentials, has_condition, node_of};
use crate::support::files::items;
use crate::support::machines::{KUBEADM, WORKER};

const GO_CHART: &str = "tests/install/fixtures/go-chart";
const GO_IMAGE: &str = "linode/linode-cloud-controller-manager:v0.9.8";
const REPOSITORY: &str = "registry.example.com/linode-ccm";

#[tokio::test]
async fn a_release_of_the_go_chart_is_upgraded_rolled_and_rolled_back() -> Result<()> {
    let cluster = Cluster::open().await?;
    for (name, machine) in [("server-0", KUBEADM), ("other-0", WORKER)] {
        join(&cluster, name, machine.settled()).await?;
    }
    cluster.install(GO_CHART, &(credentials() + "nodeBalancerPrefix: shop"))?;
    await_rollout(&cluster, GO_IMAGE, 1).await?;

    an_upgrade_that_would_leave_no_controller_is_refused(&cluster).await?;
    the_upgrade_keeps_the_values_and_works(&cluster).await?;
    roll_to(&cluster, "one-node", 1, &[]).await.context("a rollout on one Node")?;

    for name in ["server-1", "server-2"] {
        join(&cluster, name, KUBEADM.settled()).await?;
    }
    await_rollout(&cluster, &format!("{REPOSITORY}:one-node"), 3).await?;
    let fewest = roll_to(&cluster, "three-nodes", 3, &[]).await?;
    ensure!(fewest >= 2, "a rollout on three Nodes went down to {fewest} ready pods");

    the_pod_monitor_alone_may_read_metrics(&cluster).await?;

    cluster.helm(&["rollback", "ccm-linode", "1"], "")?;
    await_rollout(&cluster, GO_IMAGE, 3).await?;
    ensure!(cluster.deployment().await?.is_none(), "the Deployment is left behind");
    let account = format!("--as=system:serviceaccount:{SYSTEM}:ccm-linode");
    cluster.kubectl(&["auth", "can-i", "watch", "endpoints", &account], "").context("the Go role is not back")?;

    roll_to(&cluster, "in-place", 3, &["--set=kind=DaemonSet"]).await.context("keeping the DaemonSet")?;
    Ok(())
}

async fn an_upgrade_that_would_leave_no_controller_is_refused(cluster: &Cluster) -> Result<()> {
    let image = format!("--set=image.repository={REPOSITORY}");
    let attempts: [(&[&str], &str); 3] = [
        (&[], "image.repository is not set"),
        (&[&image], "would delete the Secret ccm-linode"),
        (&[&image, "--reuse-values"], "use --reset-then-reuse-values"),
    ];
    for (flags, reason) in attempts {
        let error = cluster.upgrade(flags).err().with_context(|| format!("{flags:?} went ahead"))?;
        ensure!(error.to_string().contains(reason), "{flags:?}: {error}");
    }
    ensure!(cluster.daemon_set().await?.is_some(), "the Go CCM is gone");
    Ok(())
}

async fn the_upgrade_keeps_the_values_and_works(cluster: &Cluster) -> Result<()> {
    let image = upgrade_to(cluster, "first", &[])?;
    ensure!(cluster.daemon_set().await?.is_none(), "the DaemonSet is left behind");
    await_rollout(cluster, &image, 1).await?;

    let pod = cluster.await_placement().await?;
    ensure!(items(&container(&pod)["args"]).contains(&json!("--nodebalancer-prefix=shop")), "a value is lost");
    cluster.run_pod(&pod).await?;
    cluster.expect_service().await?;

    // As with `kubectl exec`, which the chart's notes suggest.
    let account = cluster.plane.service_account_token(SYSTEM, "ccm-linode").await?;
    let in_the_pod = Launch::new().kube_token(account).env("LINODE_API_TOKEN", TOKEN);
    for subcommand in ["status", "doctor"] {
        let output = cluster.run(&[subcommand], &in_the_pod).await?;
        ensure!(output.status.success(), "{subcommand} fails under the chart's role: {output:?}");
    }
    cluster.stop_replicas().await
}

async fn the_pod_monitor_alone_may_read_metrics(cluster: &Cluster) -> Result<()> {
    for (kind, plural) in [("PodMonitor", "podmonitors"), ("PrometheusRule", "prometheusrules")] {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.monitoring.coreos.com")},
            "spec": {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        });
        cluster.apply(&definition.to_string())?;
        cluster.eventually("the kind is served", async || cluster.kubectl(&["get", plural], "")).await?;
    }
    let options = ["podMonitor", "prometheusRule", "dashboards", "autoscaling"].map(|it| format!("{it}.enabled=true"));
    cluster.upgrade(&["--reset-then-reuse-values", "--set", &options.join(",")])?;

    let pods = cluster.all_pods().await?;
    let endpoint = cluster.run_pod(pods.first().context("there is no pod")?).await?;
    let scraper = cluster.plane.service_account_token(SYSTEM, "ccm-linode-metrics").await?;
    let reads = async || Ok(endpoint.status("/metrics", Some(&scraper)).await? == 200);
    cluster.until("the scraper reads /metrics", reads).await?;
    for token in [None, Some(cluster.plane.controller_token())] {
        ensure!(matches!(endpoint.status("/metrics", token).await?, 401 | 403), "/metrics is open");
    }
    cluster.stop_replicas().await
}

async fn join(cluster: &Cluster, name: &str, node: Value) -> Result<()> {
    let instance = cluster.cloud.add_instance(name)?;
    cluster.register_node(name, node).await?;
    let address = json!({"type": "InternalIP", "address": instance.private.first()});
    let status = json!({"status": {"addresses": [address]}}).to_string();
    cluster.kubectl(&["patch", "node", name, "--subresource=status", "--patch", &status], "")?;
    cluster.patch_node(name, json!({"spec": {"providerID": instance.provider_id()}})).await.map(drop)
}

/// Returns the new image.
fn upgrade_to(cluster: &Cluster, tag: &str, flags: &[&str]) -> Result<String> {
    let image = format!("--set=image.repository={REPOSITORY},image.tag={tag}");
    cluster.upgrade(&[&["--reset-then-reuse-values", &image], flags].concat())?;
    Ok(format!("{REPOSITORY}:{tag}"))
}

async fn roll_to(cluster: &Cluster, tag: &str, servers: usize, flags: &[&str]) -> Result<usize> {
    await_rollout(cluster, &upgrade_to(cluster, tag, flags)?, servers).await
}

/// Tends the pods until all have `image` and one is ready on each server. Returns the fewest that were ready meanwhile.
async fn await_rollout(cluster: &Cluster, image: &str, servers: usize) -> Result<usize> {
    let mut fewest = usize::MAX;
    let finished = async || {
        let pods = cluster.all_pods().await?;
        let serving = |pod: &&Pod| pod.metadata.deletion_timestamp.is_none() && has_condition(pod, "Ready", "True");
        let ready = pods.iter().filter(serving).count();
        fewest = fewest.min(ready);
        cluster.tend_pods().await?;
        let seen: Vec<_> = pods.iter().map(|pod| (container(pod)["image"].clone(), node_of(pod))).collect();
        ensure!(ready == servers && seen.iter().all(|(it, _)| it == image), "{ready} are ready of {seen:?}");
        // The next upgrade reads this count.
        let counted = cluster.deployment().await?.map(|it| it.status.and_then(|status| status.available_replicas));
        ensure!(counted.is_none_or(|it| it == i32::try_from(servers).ok()), "the Deployment counts {counted:?}");
        Ok(())
    };
    cluster.eventually(&format!("{image} is rolled out"), finished).await?;
    Ok(fewest)
}

fn container(pod: &Pod) -> Value {
    json!(pod.spec)["containers"][0].take()
}

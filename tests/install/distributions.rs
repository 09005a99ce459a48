//! The controller starts on Nodes that stay tainted until it has run.

use anyhow::{Context, Result, ensure};
use sandbox::Launch;
use sandbox::simulator::REGION;
use serde_json::json;

use crate::support::cluster::{Cluster, TOKEN, credentials};
use crate::support::files::{CHART, documents, find, read, text};
use crate::support::machines::*;
use crate::support::variables::{REQUIRED, substitute};

#[derive(Clone, Copy)]
enum Way {
    /// With these further values.
    Helm(&'static str),
    HelmArchive,
    Kustomization,
    HelmChartFile,
    RancherCluster,
}

const DISTRIBUTIONS: &[(&str, &[Machine], Way)] = &[
    ("kubeadm", &[KUBEADM, KUBEADM, KUBEADM, WORKER], Way::Helm("")),
    ("kubeadm 1.23", &[KUBEADM_1_23, WORKER], Way::Kustomization),
    ("RKE2 or k3s with reserved servers", &[RKE2_RESERVED, WORKER], Way::HelmChartFile),
    ("Rancher, one Node with all roles", &[RKE2], Way::RancherCluster),
    ("Rancher, split roles", &[RANCHER_ETCD, RANCHER_CONTROL_PLANE, WORKER], Way::RancherCluster),
    ("Rancher, etcd and control plane", &[RANCHER_BOTH, RANCHER_BOTH, WORKER], Way::RancherCluster),
    ("RKE 1", &[RKE1, RANCHER_ETCD, WORKER], Way::HelmArchive),
    ("Talos", &[KUBEADM, WORKER], Way::Helm("k8sServiceHost: localhost\nk8sServicePort: 7445")),
    ("a DaemonSet", &[RANCHER_BOTH, RANCHER_ETCD], Way::Helm("kind: DaemonSet\nsecretRef: {mountSecret: false}")),
];

#[tokio::test]
async fn every_distribution_gets_a_working_controller_on_its_servers() -> Result<()> {
    let cluster = Cluster::open().await?;
    for (name, machines, way) in DISTRIBUTIONS {
        comes_up(&cluster, machines, *way).await.with_context(|| format!("on {name}"))?;
        cluster.reset().await?;
    }
    the_known_failing_rke2_install_is_explained_and_its_arguments_start(&cluster).await
}

async fn comes_up(cluster: &Cluster, machines: &[Machine], way: Way) -> Result<()> {
    cluster.boot(machines, None).await?;
    install(cluster, way)?;
    cluster.run_pod(&cluster.await_placement().await?).await?;
    cluster.expect_service().await
}

fn install(cluster: &Cluster, way: Way) -> Result<()> {
    let filled = |path| substitute(&read(path)?, &REQUIRED);
    match way {
        Way::Helm(values) => cluster.install(CHART, &(credentials() + values)),
        Way::HelmArchive => cluster.install(&cluster.package()?, &credentials()),
        Way::Kustomization => {
            let (token, region) =
                (format!("--from-literal=apiToken={TOKEN}"), format!("--from-literal=region={REGION}"));
            cluster.kubectl(&["create", "secret", "generic", "ccm-linode", &token, &region], "")?;
            cluster.kubectl(&["apply", "--kustomize=deploy/manifest"], "").map(drop)
        }
        Way::HelmChartFile => cluster.auto_deploy(&filled("deploy/rancher/helmchart.yaml")?),
        Way::RancherCluster => {
            let objects = documents(&filled("deploy/rancher/cluster.yaml")?)?;
            cluster.auto_deploy(text(&find(&objects, "Cluster")?["spec"]["rkeConfig"]["additionalManifest"])?)
        }
    }
}

/// An old manifest selects `master: ""` where RKE2 has `"true"`, so no pod is made and nothing says why.
async fn the_known_failing_rke2_install_is_explained_and_its_arguments_start(cluster: &Cluster) -> Result<()> {
    const MASTER: &str = "node-role.kubernetes.io/master";
    let arguments = ["--leader-elect-resource-lock=endpoints", "--v=3", "--port=0", "--secure-port=10253"];
    let values = format!("kind: DaemonSet\nnodeSelector: {{{MASTER}: ''}}\nargs: {}", json!(arguments));
    cluster.boot(&[RKE2], None).await?;
    cluster.install(CHART, &(credentials() + &values))?;

    let administrator = Launch::new().kube_token(cluster.plane.admin_token()).env("LINODE_API_TOKEN", TOKEN);
    let verdict = cluster.run(&["doctor"], &administrator.flags(arguments)).await?;
    let report = String::from_utf8(verdict.stdout)?;
    ensure!(verdict.status.code() == Some(1) && report.contains(MASTER), "doctor says:\n{report}");
    ensure!(cluster.all_pods().await?.is_empty(), "the selector matches a Node");

    let unselected = json!({"spec": {"template": {"spec": {"nodeSelector": null}}}});
    cluster.kubectl(&["patch", "daemonset/ccm-linode", "--patch", &unselected.to_string()], "")?;
    cluster.run_pod(&cluster.await_placement().await?).await?;
    cluster.expect_service().await?;
    cluster.stop_replicas().await
}

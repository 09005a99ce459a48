//! The Cluster API templates, and the values that Cluster API Provider Linode gives to the Go chart.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use sandbox::simulator::{Id, REGION};
use sandbox::world::nodes::{is_routed, pod_cidrs};
use serde_json::{Value, json};

use crate::support::cluster::{Cluster, TOKEN};
use crate::support::files::{CHART, documents, find, items, read, text};
use crate::support::machines::{KUBEADM, Machine, RKE2, WORKER};
use crate::support::variables::{REQUIRED, references, substitute};

const TEMPLATES: [&str; 3] = ["cluster-resource-set", "credentials", "helm-chart-proxy"];

fn template(name: &str) -> Result<String> {
    read(&format!("deploy/cluster-api/{name}.yaml"))
}

#[test]
fn the_documented_variables_are_those_of_the_templates() -> Result<()> {
    let mut used = BTreeMap::<_, BTreeSet<_>>::new();
    for file in TEMPLATES {
        for reference in references(&template(file)?)? {
            // Nothing is assigned, so a variable with two defaults gets two rows, and fails.
            let default = reference.default.map_or("yes | ".to_owned(), |default| format!("no | `{default}` "));
            used.entry(format!("| `{}` | {default}|", reference.name)).or_default().insert(file);
        }
    }
    let wanted: Vec<_> =
        used.into_iter().map(|(row, files)| format!("{row} {} ", Vec::from_iter(files).join(", "))).collect();

    let page = read("docs/install.md")?;
    let rows = page.lines().skip_while(|line| !line.starts_with("| Variable |")).skip(2);
    let rows = rows.take_while(|line| line.starts_with('|'));
    let documented: Vec<_> = rows.map(|row| row.split('|').take(5).collect::<Vec<_>>().join("|")).collect();
    assert_eq!(documented, wanted);
    Ok(())
}

#[tokio::test]
async fn cluster_api_gets_a_working_controller() -> Result<()> {
    let cluster = Cluster::open().await?;
    let subnet = cluster.cloud.add_dual_stack_subnet("shop", "default", "10.0.0.0/8")?.id;
    let routed = [("VPC_NAME", "shop"), ("VPC_ROUTES", "true"), ("ALLOCATE_POD_CIDRS", "true")];
    for way in ["helm-chart-proxy", "cluster-resource-set"] {
        for (variables, subnet) in [(&[("CONTROL_PLANE_MACHINE_COUNT", "1")][..], None), (&routed, Some(subnet))] {
            deliver(&cluster, way, variables)?;
            let replicas = cluster.deployment().await?.and_then(|it| it.spec?.replicas);
            ensure!(replicas == Some(if subnet.is_some() { 3 } else { 1 }), "{way} gives {replicas:?} replicas");
            works(&cluster, KUBEADM, subnet, None).await.with_context(|| format!("{way} with {variables:?}"))?;
        }
    }

    let rke2 = json!({"nodeSelector": {"node-role.kubernetes.io/control-plane": "true"}});
    let flavours = [
        ("kubeadm", KUBEADM, "vpcNames", json!({}), Some("10.192.0")),
        ("RKE2", RKE2, "vpcName", rke2, Some("10.192.0")),
        ("dual stack", KUBEADM, "vpcNames", json!({"enableNodeIPAM": true}), None),
    ];
    for (flavour, server, vpc_key, values, allocated) in flavours {
        install_as_the_provider_does(&cluster, vpc_key, values)?;
        works(&cluster, server, Some(subnet), allocated).await.with_context(|| format!("the {flavour} flavour"))?;
    }
    Ok(())
}

/// Does with the generated objects what the controllers of a management cluster do.
fn deliver(cluster: &Cluster, way: &str, variables: &[(&str, &str)]) -> Result<()> {
    let objects =
        documents(&substitute(&(template("credentials")? + &template(way)?), &[variables, &REQUIRED].concat())?)?;
    for set in objects.iter().filter(|object| object["kind"] == "ClusterResourceSet") {
        for resource in items(&set["spec"]["resources"]) {
            let named = |it: &&Value| it["kind"] == resource["kind"] && it["metadata"]["name"] == resource["name"];
            let source = objects.iter().find(named).with_context(|| format!("{resource} is missing"))?;
            let files = ["data", "stringData"].into_iter().filter_map(|field| source[field].as_object());
            files.flat_map(|files| files.values()).try_for_each(|manifest| cluster.apply(text(manifest)?))?;
        }
    }
    if let Ok(proxy) = find(&objects, "HelmChartProxy") {
        ensure!(proxy["spec"]["version"] == env!("CARGO_PKG_VERSION"), "it asks for another version of the chart");
        let values = text(&proxy["spec"]["valuesTemplate"])?
            .replace("{{ .Cluster.spec.controlPlaneEndpoint.host }}", "127.0.0.1")
            .replace("{{ .Cluster.spec.controlPlaneEndpoint.port }}", &cluster.plane.address().port().to_string());
        cluster.install(&cluster.package()?, &values)?;
    }
    Ok(())
}

fn install_as_the_provider_does(cluster: &Cluster, vpc_key: &str, mut values: Value) -> Result<()> {
    let secrets = [
        ("linode-token-region", json!({"apiToken": TOKEN, "region": REGION})),
        ("linode-ca", json!({"cacert.pem": ""})),
    ];
    for (name, data) in secrets {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
        cluster.apply(&secret.to_string())?;
    }
    let range = if values["enableNodeIPAM"] == true { "10.192.0.0/10" } else { "10.0.0.0/8" };
    values["routeController"] = json!({vpc_key: "shop", "clusterCIDR": range, "configureCloudRoutes": true});
    values["secretRef"] = json!({"name": "linode-token-region"});
    values["image"] = json!({"pullPolicy": "IfNotPresent"});
    values["volumes"] = json!([{"name": "cacert", "secret": {"secretName": "linode-ca"}}]);
    values["volumeMounts"] = json!([{"name": "cacert", "mountPath": "/tls", "readOnly": true}]);
    values["env"] = json!([
        {"name": "LINODE_URL", "value": cluster.cloud.url()},
        {"name": "LINODE_API_VERSION", "value": "v4beta"},
        {"name": "LINODE_EXTERNAL_SUBNET", "value": ""},
        {"name": "SSL_CERT_DIR", "value": "/tls"},
    ]);
    cluster.install(CHART, &values.to_string())
}

/// With `allocated`, the first three octets of a range, the Nodes get their pod CIDRs from someone else.
async fn works(cluster: &Cluster, server: Machine, subnet: Option<Id>, allocated: Option<&str>) -> Result<()> {
    cluster.boot(&[server, WORKER], subnet).await?;
    if let Some(prefix) = allocated {
        for (instance, host) in cluster.cloud.instances().iter().zip([0, 128]) {
            cluster.patch_node(&instance.label, json!({"spec": {"podCIDR": format!("{prefix}.{host}/25")}})).await?;
        }
    }
    cluster.run_pod(&cluster.await_placement().await?).await?;
    cluster.expect_service().await?;
    for instance in cluster.cloud.instances().iter().filter(|_| subnet.is_some()) {
        cluster
            .until(&format!("the pods of {} are routed", instance.label), async || {
                let node = cluster.node(&instance.label).await?;
                let range = pod_cidrs(&node).first().context("it has no pod CIDR")?;
                Ok(is_routed(&node) && cluster.cloud.routes(instance.id) == [range.as_str()])
            })
            .await?;
    }
    cluster.reset().await
}

//! A control plane that creates and schedules pods, and the ways to install on it.

use std::ops::Deref;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use sandbox::host::Process;
use sandbox::simulator::{Id, REGION};
use sandbox::world::nodes::provider_id;
use sandbox::{NewInstance, Tool, World};

use super::files::{CHART, CONTROLLER, documents, find, run, text};
use super::machines::Machine;

pub const SYSTEM: &str = "kube-system";
pub const TOKEN: &str = "token-from-the-secret";

/// What every Helm install needs, as YAML.
pub fn credentials() -> String {
    format!("apiToken: {TOKEN}\nregion: {REGION}\n")
}

pub struct Cluster {
    _components: [Process; 2],
    world: World,
}

impl Deref for Cluster {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Cluster {
    pub async fn open() -> Result<Self> {
        let world = World::open(CONTROLLER).await?;
        let controllers = ["--controllers=deployment,replicaset,daemonset,garbagecollector", "--kube-api-qps=200"];
        let components = [
            world.plane.start_component(Tool::KubeControllerManager, &controllers)?,
            world.plane.start_component(Tool::KubeScheduler, &[])?,
        ];
        Ok(Self { _components: components, world })
    }

    pub fn helm(&self, arguments: &[&str], input: &str) -> Result<String> {
        self.client_program(Tool::Helm, arguments, input)
    }

    pub fn kubectl(&self, arguments: &[&str], input: &str) -> Result<String> {
        self.client_program(Tool::Kubectl, arguments, input)
    }

    fn client_program(&self, tool: Tool, arguments: &[&str], input: &str) -> Result<String> {
        let mut command = tool.command()?;
        command.env_clear().env("HOME", self.plane.scratch().path()).env("KUBECONFIG", self.plane.admin_kubeconfig());
        run(command.args(["--namespace", SYSTEM]).args(arguments), input)
    }

    pub fn install(&self, chart: &str, values: &str) -> Result<()> {
        self.helm(&["install", "ccm-linode", chart, "--values=-"], values).map(drop)
    }

    pub fn upgrade(&self, flags: &[&str]) -> Result<()> {
        self.helm(&[&["upgrade", "ccm-linode", CHART], flags].concat(), "").map(drop)
    }

    pub fn apply(&self, manifest: &str) -> Result<()> {
        self.kubectl(&["apply", "--filename=-"], manifest).map(drop)
    }

    /// The path of a fresh `helm package` archive.
    pub fn package(&self) -> Result<String> {
        let directory = self.plane.scratch().path().display().to_string();
        self.helm(&["package", CHART, "--destination", &directory], "")?;
        Ok(format!("{directory}/ccm-linode-{}.tgz", env!("CARGO_PKG_VERSION")))
    }

    /// Does with a manifest what RKE2 and k3s do, taking the chart from an archive rather than a registry.
    pub fn auto_deploy(&self, manifest: &str) -> Result<()> {
        let objects = documents(manifest)?;
        self.apply(&find(&objects, "Secret")?.to_string())?;
        let chart = &find(&objects, "HelmChart")?["spec"];
        ensure!(chart["bootstrap"] == true, "the install Job could not run on a new Node");
        ensure!(chart["version"] == env!("CARGO_PKG_VERSION"), "it asks for the chart {}", chart["version"]);
        self.install(&self.package()?, text(&chart["valuesContent"])?)
    }

    /// Creates a Linode for each machine and registers its Node, as `server-N` if it runs an API server.
    pub async fn boot(&self, machines: &[Machine], subnet: Option<Id>) -> Result<()> {
        for (index, machine) in machines.iter().enumerate() {
            let name = format!("{}-{index}", if machine.runs_api_server { "server" } else { "other" });
            self.cloud.add_instance(NewInstance { subnet, ..NewInstance::new(&name) })?;
            self.register_node(&name, machine.newly_booted()).await?;
        }
        Ok(())
    }

    pub fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client(), SYSTEM)
    }

    pub async fn all_pods(&self) -> Result<Vec<Pod>> {
        Ok(self.pods().list(&ListParams::default()).await?.items)
    }

    /// Waits until the scheduler has judged every pod and each server has one, then returns one of those.
    pub async fn await_placement(&self) -> Result<Pod> {
        let mut servers: Vec<_> = self.all_nodes().await?.iter().map(ResourceExt::name_any).collect();
        servers.retain(|name| name.starts_with("server"));
        self.eventually("each server, and no other Node, has one pod", async || {
            let pods = self.all_pods().await?;
            ensure!(pods.iter().all(|pod| node_of(pod).is_some() || is_refused(pod)), "some are not judged yet");
            let mut hosts: Vec<_> = pods.iter().filter_map(node_of).collect();
            hosts.sort_unstable();
            ensure!(hosts == servers, "they are on {hosts:?}: {:?}", pods.first().map(|pod| &pod.status));
            pods.iter().find(|pod| node_of(pod).is_some()).cloned().context("there is no server")
        })
        .await
    }

    /// The controller's main job: every Node is initialised, and a Service gets a NodeBalancer and loses it again.
    pub async fn expect_service(&self) -> Result<()> {
        self.await_nodes().await?;
        for instance in self.cloud.instances() {
            let node = self.set_ready(&instance.label, true).await?;
            ensure!(provider_id(&node) == Some(&instance.provider_id()), "{} has another's id", instance.label);
        }
        self.create_service("web", &[80], &[]).await?;
        self.until("the Service has backends", async || Ok(!self.balancer_of("web").await?.backends(80).is_empty()))
            .await?;
        self.delete_service("web").await?;
        self.await_service_gone("web").await?;
        ensure!(self.cloud.balancers().is_empty(), "the NodeBalancer outlives its Service");
        let tokens: Vec<_> = self.cloud.calls().into_iter().map(|call| call.token).collect();
        ensure!(tokens.iter().all(|token| token == TOKEN), "a call lacked the Secret's token");
        Ok(())
    }

    /// Stops the controller and removes what was installed, the Nodes and their Linodes.
    pub async fn reset(&self) -> Result<()> {
        self.stop_replicas().await?;
        let kinds = "deployments,daemonsets,poddisruptionbudgets,secrets,serviceaccounts,nodes";
        self.kubectl(&["delete", kinds, "--all", "--wait=false"], "")?;
        let roles = [
            "clusterrole/ccm-linode-clusterrole",
            "clusterrolebinding/ccm-linode-clusterrolebinding",
            "role/ccm-linode-leases",
            "rolebinding/ccm-linode-leases",
        ];
        self.kubectl(&[&["delete", "--ignore-not-found", "--wait=false"], &roles[..]].concat(), "")?;
        self.cloud.instances().iter().try_for_each(|instance| self.cloud.remove_instance(instance.id))?;
        self.until("no pod is left", async || {
            let (all, at_once) = (ListParams::default(), DeleteParams::default().grace_period(0));
            let owners = Api::<ReplicaSet>::all(self.client()).list(&all).await?.items.len();
            self.pods().delete_collection(&at_once, &all).await?;
            Ok(owners == 0 && self.all_pods().await?.is_empty())
        })
        .await
    }

    pub async fn deployment(&self) -> Result<Option<Deployment>> {
        Ok(Api::namespaced(self.client(), SYSTEM).get_opt("ccm-linode").await?)
    }

    pub async fn daemon_set(&self) -> Result<Option<DaemonSet>> {
        Ok(Api::namespaced(self.client(), SYSTEM).get_opt("ccm-linode").await?)
    }
}

pub fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

/// Whether the scheduler has found no Node for it.
fn is_refused(pod: &Pod) -> bool {
    has_condition(pod, "PodScheduled", "False")
}

pub fn has_condition(pod: &Pod, kind: &str, status: &str) -> bool {
    let mut conditions = pod.status.iter().flat_map(|it| it.conditions.iter().flatten());
    conditions.any(|it| it.type_ == kind && it.status == status)
}

//! The little that the tests need of a kubelet: running a pod's command line, probing it and reporting on pods.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use sandbox::Launch;
use sandbox::host::Port;
use sandbox::world::PATIENCE;
use serde_json::{Value, json};

use super::cluster::{Cluster, SYSTEM, has_condition, node_of};
use super::files::{items, text};

/// The HTTPS port of a running controller.
pub struct Endpoint(Port);

impl Endpoint {
    pub async fn status(&self, path: &str, token: Option<&str>) -> Result<u16> {
        let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build()?;
        let request = client.get(format!("https://{}{path}", self.0.address()));
        let request = token.into_iter().fold(request, reqwest::RequestBuilder::bearer_auth);
        Ok(request.send().await?.status().as_u16())
    }
}

impl Cluster {
    /// Runs the binary with the pod's arguments, variables, Secret volumes and account, until its probes pass.
    ///
    /// Only addresses are changed: those of the two APIs, its own port, and the directories of the volumes.
    /// To save time, it also looks at its Leases more often.
    pub async fn run_pod(&self, pod: &Pod) -> Result<Endpoint> {
        let spec = &serde_json::to_value(pod)?["spec"];
        let container = &spec["containers"][0];
        let root = self.plane.scratch().path().join(pod.name_any()).display().to_string();
        let mounts = self.mount_secrets(spec, &root).await?;

        let mut launch = Launch::new().without_env("LINODE_API_TOKEN").without_env("LINODE_REGION");
        for variable in items(&container["env"]) {
            let value = self.resolve(variable, pod).await?;
            let mounted = mounts.iter().any(|mount| value.starts_with(mount));
            launch = launch.env(text(&variable["name"])?, if mounted { format!("{root}{value}") } else { value });
        }

        let token = self.plane.service_account_token(SYSTEM, text(&spec["serviceAccountName"])?).await?;
        let kubeconfig = self.plane.kubeconfig_text(self.plane.address(), &token);
        let kubeconfig = self.plane.scratch().write(&format!("{}.kubeconfig", pod.name_any()), kubeconfig)?;
        let endpoint = Endpoint(Port::reserve()?);
        let launch = launch
            .env("LINODE_URL", format!("http://{}", self.cloud.address()))
            .env("KUBERNETES_SERVICE_HOST", self.plane.address().ip().to_string())
            .env("KUBERNETES_SERVICE_PORT", self.plane.address().port().to_string())
            .flags(items(&container["args"]).iter().filter_map(Value::as_str))
            .flags([format!("--secure-port={}", endpoint.0.number())])
            .flags(["authentication", "authorization"].map(|it| format!("--{it}-kubeconfig={}", kubeconfig.display())))
            .flags(["--leader-elect-retry-period=500ms"])
            .kube_token(token);
        self.launch(&launch)?;

        for probe in ["livenessProbe", "readinessProbe"] {
            let path = text(&container[probe]["httpGet"]["path"])?;
            self.until(&format!("the {probe} passes"), async || Ok(endpoint.status(path, None).await? == 200)).await?;
        }
        Ok(endpoint)
    }

    /// Sends SIGTERM. A replica must exit cleanly, and must not have been denied anything.
    pub async fn stop_replicas(&self) -> Result<()> {
        for replica in self.living_replicas() {
            replica.terminate();
            let (status, log) = (replica.exited(PATIENCE).await?, replica.log());
            ensure!(status.success() && !log.contains("is forbidden"), "it ended with {status}:\n{log}");
        }
        Ok(())
    }

    /// Lets terminating pods go, and reports the other bound ones as ready.
    pub async fn tend_pods(&self) -> Result<()> {
        for pod in self.all_pods().await? {
            if pod.metadata.deletion_timestamp.is_some() {
                self.pods().delete_opt(&pod.name_any(), &DeleteParams::default().grace_period(0)).await?;
            } else if node_of(&pod).is_some() && !has_condition(&pod, "Ready", "True") {
                let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": Timestamp::now()});
                let patch = Patch::Strategic(json!({"status": {"phase": "Running", "conditions": [ready]}}));
                self.pods().patch_status(&pod.name_any(), &PatchParams::default(), &patch).await?;
            }
        }
        Ok(())
    }

    /// Writes the Secret volumes under `root`, and returns where the container has them.
    async fn mount_secrets(&self, spec: &Value, root: &str) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for mount in items(&spec["containers"][0]["volumeMounts"]) {
            let volume = items(&spec["volumes"]).iter().find(|it| it["name"] == mount["name"]);
            let Some(source) = volume.and_then(|volume| volume.get("secret")) else { continue };
            let path = text(&mount["mountPath"])?;
            fs::create_dir_all(format!("{root}{path}"))?;
            for (key, content) in self.secret(&source["secretName"]).await? {
                let file = match source.get("items") {
                    Some(chosen) => items(chosen).iter().find(|it| it["key"] == key).and_then(|it| it["path"].as_str()),
                    None => Some(key.as_str()),
                };
                file.into_iter().try_for_each(|file| fs::write(format!("{root}{path}/{file}"), &content))?;
            }
            paths.push(path.to_owned());
        }
        Ok(paths)
    }

    async fn resolve(&self, variable: &Value, pod: &Pod) -> Result<String> {
        let Some(source) = variable.get("valueFrom") else {
            return Ok(variable["value"].as_str().unwrap_or_default().to_owned());
        };
        if let Some(reference) = source.get("secretKeyRef") {
            let found = self.secret(&reference["name"]).await?.find(|(key, _)| reference["key"] == *key);
            Ok(String::from_utf8(found.with_context(|| format!("nothing is at {reference}"))?.1)?)
        } else if source["fieldRef"]["fieldPath"] == "metadata.name" {
            Ok(pod.name_any())
        } else {
            bail!("{source} may be empty before the Node is initialised")
        }
    }

    async fn secret(&self, name: &Value) -> Result<impl Iterator<Item = (String, Vec<u8>)> + use<>> {
        let secret = Api::<Secret>::namespaced(self.client(), SYSTEM).get(text(name)?).await?;
        Ok(secret.data.unwrap_or_default().into_iter().map(|(key, content)| (key, content.0)))
    }
}

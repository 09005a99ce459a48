//! Replicas as containers, locked down as the chart runs them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use sandbox::{SHORT_LEASES, World, control_plane::Options, simulator::REGION, world::Ownership};
use testcontainers::{ContainerAsync, GenericImage, ImageExt, core::Mount, runners::AsyncRunner};

use crate::docker::{IMAGE, Image, Network, docker};

const FLAGS: [&str; 7] = [
    "--kubeconfig=/kubeconfig",
    "--secure-port=10253",
    "--vpc-names=k8s",
    "--enable-route-controller",
    "--allocate-node-cidrs",
    "--cluster-cidr=10.128.0.0/9",
    "--disable-ipv6-node-cidr-allocation",
];

pub struct Pod {
    /// Also its Linode token, so that the call log shows who wrote.
    pub name: String,
    pub container: ContainerAsync<GenericImage>,
}

/// The fields are dropped in the order in which Docker lets them go.
pub struct Deployment {
    pub pods: Vec<Pod>,
    pub world: World,
    pub network: Network,
    image: Image,
    started: usize,
}

impl Deployment {
    pub async fn open() -> Result<Self> {
        let (image, network) = (Image::build()?, Network::create()?);
        let options = Options { also_listen_on: Some(network.gateway()?), ..Options::default() };
        let world = World::open_with(env!("CARGO_BIN_EXE_linode-ccm"), options).await?;
        Ok(Self { pods: Vec::new(), world, network, image, started: 0 })
    }

    pub async fn scale_to(&mut self, replicas: usize) -> Result<()> {
        while self.pods.len() < replicas {
            self.add().await?;
        }
        while self.pods.len() > replicas {
            self.stop_oldest().await?;
        }
        Ok(())
    }

    pub async fn add(&mut self) -> Result<()> {
        self.started += 1;
        let (name, plane) = (format!("pod-{}", self.started), &self.world.plane);
        let server = plane.external_address().context("the API server is on loopback only")?;
        let kubeconfig = plane.kubeconfig_text(server, plane.controller_token());
        let kubeconfig = plane.scratch().write(&format!("{name}.kubeconfig"), kubeconfig)?;
        std::fs::set_permissions(&kubeconfig, std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        let container = GenericImage::new(IMAGE, &self.image.tag)
            .with_network(&self.network.name)
            .with_readonly_rootfs(true)
            .with_cap_drop("ALL")
            .with_mount(Mount::bind_mount(kubeconfig.to_string_lossy(), "/kubeconfig"))
            .with_env_var("LINODE_URL", self.world.cloud.external_url().context("the simulator is on loopback only")?)
            .with_env_var("LINODE_REGION", REGION)
            .with_env_var("LINODE_API_TOKEN", &name)
            .with_env_var("LINODE_REQUEST_TIMEOUT_SECONDS", "5")
            .with_env_var("POD_NAME", &name)
            .with_cmd(FLAGS.into_iter().chain(SHORT_LEASES));
        self.pods.push(Pod { name, container: container.start().await? });
        Ok(())
    }

    /// As the kubelet does it. The process has id 1, so it gets SIGTERM only if it has a handler.
    pub async fn stop_oldest(&mut self) -> Result<()> {
        let Pod { name, container } = self.pods.remove(0);
        container.stop_with_timeout(Some(30)).await?;
        let code = container.exit_code().await?;
        ensure!(code == Some(0), "{name} ended with {code:?}");
        Ok(())
    }

    pub fn kill_oldest(&mut self) -> Result<()> {
        docker(&["kill", self.pods.remove(0).container.id()]).map(drop)
    }

    /// Waits until `pods`, and no others, hold even shares of all shards.
    pub async fn await_shared_by(&self, pods: &[Pod]) -> Result<()> {
        let wanted: BTreeSet<&str> = pods.iter().map(|pod| pod.name.as_str()).collect();
        self.world
            .eventually(&format!("{wanted:?} share the shards"), async || {
                let Ownership(fleet) = Ownership::read(&self.world).await?;
                let members = fleet.replicas.iter().filter(|replica| replica.ready);
                let members: BTreeSet<&str> = members.map(|replica| replica.hostname.as_str()).collect();
                ensure!(members == wanted && fleet.is_balanced(), "the fleet is {fleet:?}");
                Ok(())
            })
            .await
    }

    pub async fn logs(&self) -> String {
        let mut text = String::new();
        for Pod { name, container } in &self.pods {
            let streams = [container.stdout_to_vec().await, container.stderr_to_vec().await];
            let log: Vec<u8> = streams.into_iter().flatten().flatten().collect();
            text += &format!("--- {name}\n{}", String::from_utf8_lossy(&log[log.len().saturating_sub(4000)..]));
        }
        text
    }
}

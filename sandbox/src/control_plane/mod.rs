//! A real etcd and kube-apiserver on loopback, with RBAC on.

mod credentials;
mod rights;

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Namespace, Service};
use kube::{Api, Client};
use tokio::sync::{Semaphore, SemaphorePermit};

use self::credentials::Credentials;
use crate::host::{Port, Process, Relay, Scratch};
use crate::{Tool, lock};

const START_PATIENCE: Duration = Duration::from_secs(180);

/// An API server's start takes a core for seconds, so parallel tests queue here. A comparison needs two.
static TURNS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from).max(2)));

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A further local address to serve on, such as the gateway of a container network.
    pub also_listen_on: Option<IpAddr>,
    /// Appended to the flags of kube-apiserver.
    pub apiserver_flags: Vec<String>,
}

/// Dropping it ends both programs and removes their data.
pub struct ControlPlane {
    client: Client,
    credentials: Credentials,
    apiserver: Mutex<Option<Process>>,
    apiserver_flags: Vec<String>,
    etcd: Process,
    external: Option<Relay>,
    port: Port,
    _etcd_ports: [Port; 2],
    scratch: Scratch,
    _turn: SemaphorePermit<'static>,
}

impl ControlPlane {
    pub async fn start() -> Result<Self> {
        Self::start_with(Options::default()).await
    }

    /// Waits while this process runs as many control planes as the machine has cores, and at least two.
    pub async fn start_with(options: Options) -> Result<Self> {
        let turn = TURNS.acquire().await?;
        let scratch = Scratch::new()?;
        let (port, etcd_ports) = (Port::reserve()?, [Port::reserve()?, Port::reserve()?]);
        let credentials = Credentials::new(options.also_listen_on)?;
        let mut apiserver_flags = credentials.install(&scratch)?;
        apiserver_flags.push(format!("--etcd-servers=http://{}", etcd_ports[0].address()));
        apiserver_flags.push(format!("--secure-port={}", port.number()));
        apiserver_flags.extend(options.apiserver_flags);
        let admin = credentials.kubeconfig(port.address(), &credentials.admin_token);
        let controller = credentials.kubeconfig(port.address(), &credentials.controller_token);
        scratch.write(CONTROLLER_KUBECONFIG, controller)?;
        let plane = Self {
            client: connect(&scratch.write(ADMIN_KUBECONFIG, admin)?).await?,
            credentials,
            apiserver: Mutex::new(None),
            apiserver_flags,
            etcd: start_etcd(&scratch, &etcd_ports)?,
            external: options.also_listen_on.map(|ip| Relay::open(ip, port.address())).transpose()?,
            port,
            _etcd_ports: etcd_ports,
            scratch,
            _turn: turn,
        };
        plane.restart_apiserver().await?;
        plane.grant_go_ccm_role().await?;
        Ok(plane)
    }

    /// A client with every right.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Where the API server is reached through [`Options::also_listen_on`].
    pub fn external_address(&self) -> Option<SocketAddr> {
        self.external.as_ref().map(Relay::address)
    }

    /// A directory for further files, which goes with the control plane.
    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    /// The authority behind the API server's certificate, in PEM.
    pub fn ca_pem(&self) -> &str {
        &self.credentials.authority
    }

    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.scratch.path().join(ADMIN_KUBECONFIG)
    }

    /// Has the rights of the Go CCM's ClusterRole, and those added by [`ControlPlane::grant`].
    pub fn controller_kubeconfig(&self) -> PathBuf {
        self.scratch.path().join(CONTROLLER_KUBECONFIG)
    }

    pub fn admin_token(&self) -> &str {
        &self.credentials.admin_token
    }

    pub fn controller_token(&self) -> &str {
        &self.credentials.controller_token
    }

    /// The text of a kubeconfig that needs no other file.
    pub fn kubeconfig_text(&self, server: SocketAddr, token: &str) -> String {
        self.credentials.kubeconfig(server, token)
    }

    /// Starts kube-controller-manager or kube-scheduler as an administrator, with no port and no election.
    pub fn start_component(&self, tool: Tool, flags: &[&str]) -> Result<Process> {
        let mut command = tool.command()?;
        command.arg("--kubeconfig").arg(self.admin_kubeconfig()).args(["--secure-port=0", "--leader-elect=false"]);
        Process::spawn(command.args(flags), self.scratch.path().join(format!("{}.log", tool.name())))
    }

    /// Kills the API server. etcd keeps the data.
    pub fn stop_apiserver(&self) {
        *lock(&self.apiserver) = None;
    }

    /// Starts the API server afresh on the same port, and waits until it serves.
    pub async fn restart_apiserver(&self) -> Result<()> {
        self.stop_apiserver();
        let mut command = Tool::KubeApiserver.command()?;
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            // The usual reconciler refuses a loopback address.
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            // No controller manager runs to lift the not-ready taint that this plugin gives to a new Node.
            "--disable-admission-plugins=TaintNodesByCondition",
            "--allow-privileged=true",
        ]);
        let log = self.scratch.path().join("kube-apiserver.log");
        *lock(&self.apiserver) = Some(Process::spawn(command.args(&self.apiserver_flags), log)?);
        self.await_ready().await
    }

    async fn await_ready(&self) -> Result<()> {
        let began = Instant::now();
        while let Err(error) = self.probe().await {
            ensure!(self.etcd.is_alive(), "etcd has ended:\n{}", self.etcd.log_tail(20));
            match &*lock(&self.apiserver) {
                Some(server) if server.is_alive() && began.elapsed() < START_PATIENCE => {}
                Some(server) => bail!("kube-apiserver does not start ({error:#}):\n{}", server.log_tail(20)),
                None => bail!("kube-apiserver was stopped while it started"),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    /// The API server calls itself ready a moment before its built-in objects exist.
    async fn probe(&self) -> Result<()> {
        let questions = async {
            self.client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
            Api::<Namespace>::all(self.client()).get("kube-system").await?;
            Api::<Service>::namespaced(self.client(), "default").get("kubernetes").await?;
            Ok(())
        };
        tokio::time::timeout(Duration::from_secs(10), questions).await?
    }
}

const ADMIN_KUBECONFIG: &str = "admin.kubeconfig";
const CONTROLLER_KUBECONFIG: &str = "controller.kubeconfig";

/// A client for a kubeconfig file, which ignores the environment's proxy.
pub async fn connect(kubeconfig: &Path) -> Result<Client> {
    // An error only says that a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let file = kube::config::Kubeconfig::read_from(kubeconfig)?;
    let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await?;
    config.proxy_url = None;
    Client::try_from(config).context("cannot make a Kubernetes client")
}

fn start_etcd(scratch: &Scratch, ports: &[Port; 2]) -> Result<Process> {
    let [clients, peers] = ports.each_ref().map(|port| format!("http://{}", port.address()));
    let mut command = Tool::Etcd.command()?;
    // etcd refuses to start when an ETCD_ variable shadows a flag.
    command.env_clear().arg("--data-dir").arg(scratch.path().join("etcd")).args([
        format!("--listen-client-urls={clients}"),
        format!("--advertise-client-urls={clients}"),
        format!("--listen-peer-urls={peers}"),
        format!("--initial-advertise-peer-urls={peers}"),
        format!("--initial-cluster=default={peers}"),
    ]);
    command.args(["--unsafe-no-fsync", "--heartbeat-interval=20", "--election-timeout=200"]);
    Process::spawn(&mut command, scratch.path().join("etcd.log"))
}

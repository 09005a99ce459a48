//! The image, as containers on a private network, against a real API server and the simulator.
//!
//! It needs Linux and a local Docker daemon: `cargo test --workspace --test containers`.

mod deployment;
mod docker;

use anyhow::{Context, Result, ensure};
use sandbox::{NewInstance, World, audit::Knowledge};

use self::{deployment::Deployment, docker::docker};

const SERVICES: u64 = 8;

/// Users who go on working, and remember what must never be lost.
struct Users {
    subnet: u64,
    round: u64,
    known: Knowledge,
}

impl Users {
    /// Replaces a Node and a Service, and edits the other Services.
    async fn act(&mut self, world: &World) -> Result<()> {
        self.round += 1;
        let (round, node) = (self.round, format!("node-{}", self.round));
        world.join(NewInstance::new(&node).in_subnet(self.subnet)).await?;
        self.known.nodes.insert(node);
        if round > 3 {
            let old = format!("node-{}", round - 3);
            self.known.nodes.remove(&old);
            world.delete_node(&old).await?;
        }
        world.create_service(&format!("web-{}", round + SERVICES), &[80], &[]).await?;
        world.delete_service(&format!("web-{round}")).await?;
        for n in round + 1..=round + SERVICES {
            world.annotate(&format!("web-{n}"), &[("throttle", &self.throttle().to_string())]).await?;
        }
        Ok(())
    }

    fn throttle(&self) -> u64 {
        self.round % 20 + 1
    }

    async fn are_served(&self, world: &World) -> Result<()> {
        let edited = async || {
            let throttles: Vec<u64> = world.cloud.balancers().iter().map(|it| it.client_conn_throttle).collect();
            ensure!(throttles == [self.throttle(); SERVICES as usize], "the throttles are {throttles:?}");
            Ok(())
        };
        world.eventually(&format!("round {} reaches the account", self.round), edited).await?;
        world.await_audit(&self.known).await.map(drop)
    }
}

async fn settle(deployment: &Deployment, users: &Users) -> Result<()> {
    deployment.await_shared_by(&deployment.pods).await?;
    users.are_served(&deployment.world).await
}

async fn suffer(it: &mut Deployment) -> Result<()> {
    let mut users = Users { subnet: it.world.add_cluster_subnet()?, round: 0, known: Knowledge::default() };
    for n in 1..=SERVICES {
        it.world.create_service(&format!("web-{n}"), &[80], &[]).await?;
    }
    it.scale_to(3).await?;
    users.act(&it.world).await?;
    settle(it, &users).await.context("at the start")?;

    users.act(&it.world).await?;
    it.kill_oldest()?;
    it.add().await?;
    settle(it, &users).await.context("after a kill")?;

    let (victim, others) = it.pods.split_first().context("no pod")?;
    let id = victim.container.id();
    let network = it.network.name.as_str();
    let faults: [(&[&str], &[&str]); 2] = [
        (&["pause", id], &["unpause", id]),
        (&["network", "disconnect", network, id], &["network", "connect", network, id]),
    ];
    for (fault, cure) in faults {
        users.act(&it.world).await?;
        docker(fault)?;
        users.act(&it.world).await?;
        it.await_shared_by(others).await?;
        users.are_served(&it.world).await.with_context(|| format!("during {fault:?}"))?;
        docker(cure)?;
        settle(it, &users).await.with_context(|| format!("after {cure:?}"))?;
    }

    for replicas in [1, 5, 2] {
        users.act(&it.world).await?;
        it.scale_to(replicas).await?;
        users.act(&it.world).await?;
        settle(it, &users).await.with_context(|| format!("after scaling to {replicas}"))?;
    }

    for _ in 0..it.pods.len() {
        it.add().await?;
        users.act(&it.world).await?;
        it.stop_oldest().await?;
    }
    settle(it, &users).await.context("after a rolling update")
}

#[tokio::test(flavor = "multi_thread")]
async fn the_account_follows_the_cluster_while_containers_die_freeze_disconnect_scale_and_roll() -> Result<()> {
    let mut deployment = Deployment::open().await?;
    let outcome = suffer(&mut deployment).await;
    if outcome.is_err() {
        eprintln!("{}", deployment.logs().await);
    }
    outcome
}

//! Starts the controller and stops it.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::{
    Config, Context, Error,
    cluster::{self, Version},
    delays::Delays,
    dispatch::{self, Crew},
    metrics, shards,
    supervise::vital_task,
};

/// Runs on the current `actix::System` until `shutdown` is ready, then hands the shards over.
/// An error is a fault in the settings that only the account or the cluster could show.
pub async fn run(
    config: Config,
    kube: kube::Config,
    linode: linode::Client,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Error> {
    metrics::register();
    let context = Arc::new(Context::new(config, kube.clone(), linode)?);
    let mut shutdown = pin!(shutdown);
    tokio::select! {
        prepared = prepare(&context) => prepared?,
        () = &mut shutdown => return Ok(()),
    }
    dispatch::start(&context, crews(&context));
    context.ownership.set_stores_synced(true);
    let owner = shards::start(context.config.election.clone(), kube, context.ownership.clone());
    shutdown.await;
    owner.shut_down().await;
    Ok(())
}

fn crews(context: &Arc<Context>) -> Vec<Box<dyn Crew>> {
    let mut crews: Vec<Box<dyn Crew>> = vec![Box::new(crate::node::NodeCrew::new(context))];
    crews.extend(crate::allocator::crew(context));
    if let Some(config) = &context.config.services {
        crews.push(Box::new(crate::service::Services::new(context, config)));
    }
    crews.extend(crate::route::crew(context));
    crews.extend(crate::bgp::crew(context));
    crews
}

/// Fills the stores and checks the names of VPCs and subnets.
async fn prepare(context: &Arc<Context>) -> Result<(), Error> {
    let watched = context.clone();
    vital_task("watches", async move {
        let Context { cluster, nodes, services, .. } = &*watched;
        tokio::join!(cluster::watch(cluster, nodes), cluster::watch(cluster, services));
    });
    let mut delays = Delays::doubling(Duration::from_secs(1), Duration::from_secs(15));
    while let Err(error) = check_network(context).await {
        if matches!(error, Error::Setting(_)) {
            return Err(error);
        }
        tracing::warn!(%error, "cannot look up the VPCs; trying again");
        sleep(delays.advance()).await;
    }
    context.nodes.caught_up(Version::default()).await;
    context.services.caught_up(Version::default()).await;
    Ok(())
}

async fn check_network(context: &Context) -> Result<(), Error> {
    context.vpcs.configured().await?;
    if let Some(subnet) = &context.config.policy.backend_subnet {
        context.vpcs.subnet(subnet, "--nodebalancer-backend-ipv4-subnet-name").await?;
    }
    Ok(())
}

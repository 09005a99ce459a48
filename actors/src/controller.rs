//! Starts the controller and stops it.

use std::{pin::pin, sync::Arc};

use crate::{Config, Context, Error, cluster, metrics, supervise::vital_task};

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
    let shutdown = pin!(shutdown);
    let watching = context.clone();
    vital_task("watches", async move {
        tokio::join!(
            cluster::watch(&watching.cluster, &watching.nodes),
            cluster::watch(&watching.cluster, &watching.services)
        );
    });
    shutdown.await;
    Ok(())
}

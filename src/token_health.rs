//! `--enable-token-health-checker`.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::sleep;

const ATTEMPTS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(500);

/// A 401 is repeated too, because it makes the client read a rotated token file.
pub async fn check(client: &linode::Client) -> Result<(), linode::Error> {
    let mut attempts = 1;
    let result = loop {
        match client.send(&linode::profile()).await.result {
            Err(error) if attempts < ATTEMPTS && (error.is_passing() || error.status() == Some(401)) => attempts += 1,
            result => break result.map(drop),
        }
        sleep(PAUSE).await;
    };
    let labels = ["GetProfile", if result.is_ok() { "ok" } else { "error" }];
    actors::metrics::LINODE_OPERATIONS.with_label_values(&labels).inc();
    result
}

pub async fn at_start(client: &linode::Client) -> Result<()> {
    let setting = client.token_setting();
    check(client).await.with_context(|| format!("the token in {setting} cannot be confirmed; run `linode-ccm doctor`"))
}

/// Returns once Linode rejects the token.
pub async fn until_rejected(client: &linode::Client, period: Duration) {
    loop {
        sleep(period).await;
        match check(client).await {
            Err(error) if error.status() == Some(401) => {
                return tracing::error!(%error, "Linode rejects the token in {}; replace it", client.token_setting());
            }
            Err(error) => tracing::warn!(%error, "cannot check the token"),
            Ok(()) => {}
        }
    }
}

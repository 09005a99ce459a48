//! One process of the controller under test.

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Metrics;
use crate::host::{Port, Process, Relay};
use crate::lock;

/// A handle that is cheap to clone. Signals, the log and resource figures are those of its [`Process`].
#[derive(Clone, Debug)]
pub struct Replica(pub(super) Arc<Parts>);

#[derive(Debug)]
pub(super) struct Parts {
    pub name: String,
    pub token: String,
    pub process: Process,
    pub port: Mutex<Option<Port>>,
    pub links: Option<Links>,
}

/// A replica's two ways out.
#[derive(Debug)]
pub struct Links {
    pub kubernetes: Relay,
    pub linode: Relay,
}

impl Replica {
    /// Also its `HOSTNAME` and `POD_NAME`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its Linode token, as in [`crate::simulator::Call::token`].
    pub fn token(&self) -> &str {
        &self.0.token
    }

    pub fn links(&self) -> Result<&Links> {
        self.0.links.as_ref().context("the replica was started without Launch::cuttable")
    }

    pub fn url(&self) -> Result<String> {
        let address = lock(&self.0.port).as_ref().map(Port::address);
        Ok(format!("https://{}", address.context("the replica was started without Launch::serving")?))
    }

    /// Lets a successor serve on the port of a replica that has ended.
    pub(super) fn release_port(&self) {
        *lock(&self.0.port) = None;
    }

    /// The status and body of an anonymous request to its HTTPS port.
    pub async fn get(&self, path: &str) -> Result<(u16, String)> {
        // Its certificate is self-signed.
        let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
        let answer = client.timeout(Duration::from_secs(20)).build()?.get(self.url()? + path).send().await?;
        Ok((answer.status().as_u16(), answer.text().await?))
    }

    pub async fn metrics(&self) -> Result<Metrics> {
        let (status, text) = self.get("/metrics").await?;
        ensure!(status == 200, "/metrics of {} answers {status}", self.name());
        Ok(Metrics(text))
    }
}

impl Deref for Replica {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.0.process
    }
}

//! Polling, with failures that show what the replicas were doing.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use k8s_openapi::jiff::Timestamp;

use super::World;

/// Long enough for a machine that runs many tests at once. Only a failure waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);
const PAUSE: Duration = Duration::from_millis(100);

impl World {
    /// Polls until `holds` is true. An error counts as "not yet".
    pub async fn until(&self, claim: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
        self.eventually(claim, async || {
            ensure!(holds().await?, "it is false");
            Ok(())
        })
        .await
    }

    /// Polls until `attempt` succeeds. A failure shows its last error, so `ensure!` can say what was seen.
    pub async fn eventually<T>(&self, claim: &str, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        self.within(PATIENCE, claim, attempt).await
    }

    pub async fn within<T>(
        &self,
        patience: Duration,
        claim: &str,
        mut attempt: impl AsyncFnMut() -> Result<T>,
    ) -> Result<T> {
        let began = Instant::now();
        loop {
            let outcome = tokio::time::timeout(patience, attempt()).await;
            match outcome.unwrap_or_else(|_| Err(anyhow!("the check hangs"))) {
                Ok(value) => return Ok(value),
                Err(error) if began.elapsed() > patience => {
                    bail!("waited {patience:?} in vain until {claim}: {error:#}\n{}", self.diagnosis())
                }
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    /// Fails as soon as `holds` is false or an error, and succeeds after `period`.
    pub async fn throughout(
        &self,
        period: Duration,
        claim: &str,
        mut holds: impl AsyncFnMut() -> Result<bool>,
    ) -> Result<()> {
        let began = Instant::now();
        loop {
            let last = began.elapsed() >= period;
            ensure!(holds().await?, "after {:.1?} it is false that {claim}\n{}", began.elapsed(), self.diagnosis());
            if last {
                return Ok(());
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Waits until no Linode call has been under way for `period`.
    pub async fn await_quiet(&self, period: Duration) -> Result<()> {
        let began = Instant::now();
        self.within(PATIENCE + period, "the Linode API is left alone", async || {
            ensure!(self.cloud.last_activity().max(began).elapsed() >= period, "calls keep coming");
            Ok(())
        })
        .await
    }

    /// Writes each replica's log and the Linode calls into `directory`.
    pub fn save_evidence(&self, directory: &Path) -> Result<()> {
        std::fs::create_dir_all(directory)?;
        for replica in self.replicas() {
            std::fs::write(directory.join(format!("{}.log", replica.name())), replica.log())?;
        }
        let now = Timestamp::now();
        let lines = self.cloud.calls().into_iter().map(|call| format!("{:.3} {call}\n", now - call.at.elapsed()));
        Ok(std::fs::write(directory.join("linode-calls.log"), lines.collect::<String>())?)
    }

    /// The last refused Linode calls and the end of the latest replicas' logs.
    pub fn diagnosis(&self) -> String {
        let mut text = String::new();
        let calls = self.cloud.calls();
        let refused: Vec<_> = calls.iter().filter(|call| !call.succeeded()).collect();
        let _ = writeln!(text, "--- Linode: {} calls, {} without success", calls.len(), refused.len());
        for call in &refused[refused.len().saturating_sub(10)..] {
            let _ = writeln!(text, "{call}");
        }
        let replicas = self.replicas();
        for replica in &replicas[replicas.len().saturating_sub(6)..] {
            let state = replica.exit_status().map_or("running".to_owned(), |status| status.to_string());
            let _ = writeln!(text, "--- {} ({state})\n{}", replica.name(), replica.log_tail(30));
        }
        text
    }
}

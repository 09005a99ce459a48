//! The subcommands `demo`, `soak` and `bench`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, Parser};
use k8s_openapi::jiff::SignedDuration;
use tokio::signal::unix::{SignalKind, signal};

use crate::{Launch, Tool, bench, demo, soak};

#[derive(Parser)]
#[command(name = "linode-ccm")]
enum Command {
    /// Show three replicas at work on a local control plane and a simulated Linode account
    Demo(demo::Options),
    /// Run random edits and faults from a seed, then check the account against the cluster
    Soak(soak::Options),
    /// Measure a controller binary on a local control plane and a simulated Linode account
    Bench(bench::Options),
}

/// Which controller to run, and how.
#[derive(Args, Clone, Debug)]
pub(crate) struct Subject {
    /// The controller binary [default: this one]
    #[arg(long, value_name = "PATH")]
    controller: Option<PathBuf>,
    /// Further flags for every replica
    #[arg(last = true)]
    pub flags: Vec<String>,
}

impl Subject {
    pub fn binary(&self) -> Result<PathBuf> {
        self.controller.clone().map_or_else(|| std::env::current_exe().context("cannot find this program"), Ok)
    }

    /// `launch` with the user's flags last.
    pub fn finish(&self, launch: Launch) -> Launch {
        launch.flags(&self.flags)
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.trim().to_lowercase().parse::<SignedDuration>().ok().and_then(|it| Duration::try_from(it).ok());
    let bounded = parsed.filter(|duration| *duration <= Duration::from_secs(30 * 24 * 3600));
    bounded.ok_or_else(|| "expected a duration of up to 720h with its unit, such as 100ms, 90s or 20m".to_owned())
}

/// `arguments` begins with the subcommand. The status is 0 only if all that it checks is right.
pub fn main(arguments: Vec<String>) -> ExitCode {
    let command = Command::parse_from(["linode-ccm".to_owned()].into_iter().chain(arguments));
    run(command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode> {
    // Fetching blocks, so it comes while Ctrl-C still has its default effect.
    Tool::Etcd.path()?;
    Tool::KubeApiserver.path()?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let work = async {
            match command {
                Command::Demo(options) => demo::run(&options).await,
                Command::Soak(options) => soak::run(&options).await,
                Command::Bench(options) => bench::run(&options).await,
            }
        };
        // Dropping the work ends its processes and removes its files.
        tokio::select! {
            outcome = work => outcome.map(|()| ExitCode::SUCCESS),
            _ = interrupt.recv() => Ok(ExitCode::from(130)),
            _ = terminate.recv() => Ok(ExitCode::from(143)),
        }
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_options_are_consistent() {
        Command::command().debug_assert();
    }

    #[test]
    fn a_duration_needs_a_unit_and_no_sign() {
        assert_eq!(duration(" 20M "), Ok(Duration::from_secs(1200)));
        assert_eq!(duration("1m30s"), Ok(Duration::from_secs(90)));
        assert_eq!(duration("100ms"), Ok(Duration::from_millis(100)));
        assert!(["20", "-5s", "", "soon", "9999999999h"].iter().all(|text| duration(text).is_err()));
    }
}

//! The fleet wants all it can get while another client of the same user steadily spends half of each allowance.

use std::time::Instant;

use anyhow::Result;

use super::Options;
use super::report::Bound::{AtLeast, Below};
use super::report::{Findings, ratio};
use super::rig::Rig;
use crate::host::background::Task;
use crate::simulator::{Call, Limit};

const TOKEN: &str = "token-neighbour";
const WINDOWS_TO_LEARN: u32 = 2;
const WINDOWS_MEASURED: u32 = 2;

pub async fn run(options: &Options, findings: &mut Findings) -> Result<()> {
    let rig = Rig::open(options).await?;
    rig.start(options.replicas, Rig::launch())?;
    let (_, services) = rig.populate().await?;

    // The very operations that the fleet uses, so that they compete under either reading of the limits.
    let (cloud, limits) = (&rig.world.cloud, options.limits());
    let own = cloud.owner("POST", "/nodebalancers", serde_json::json!({"region": crate::simulator::REGION}))?;
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let _neighbour = [
        spend_half(client.put(format!("{}/nodebalancers/{}", cloud.url(), own["id"])).body("{}"), limits.default),
        spend_half(client.get(format!("{}/nodebalancers?page_size=25", cloud.url())), limits.list),
    ];
    let start = Instant::now() + options.window() * WINDOWS_TO_LEARN;
    let period = start..start + options.window() * WINDOWS_MEASURED;
    // Edits that wait for budget when the period ends are of no interest.
    if let Ok(outcome) = tokio::time::timeout_at(period.end.into(), rig.edit_for(&services, period.clone())).await {
        outcome?;
    }

    let calls = cloud.calls().into_iter().filter(|call| period.contains(&call.at));
    let (neighbour, fleet): (Vec<Call>, Vec<Call>) = calls.partition(|call| call.token == TOKEN);
    // A fleet that makes no calls has none refused. Given an edit a second for each Service, it has to use half of
    // what the neighbour leaves.
    let fair = f64::from(limits.default.calls) / 4.0;
    let fair = (services.len() as f64 * options.window().as_secs_f64() >= fair).then_some(AtLeast(fair));
    for (who, calls, least) in [("fleet", fleet, fair), ("neighbour", neighbour, None)] {
        findings.claim(&format!("{who}_calls_per_window"), ratio(calls.len(), f64::from(WINDOWS_MEASURED)), least);
        findings.claim(&format!("{who}_refused_percent"), refused_percent(&calls), Below(1.0));
        // Lists are few, so the whole could hide them.
        let reads: Vec<Call> = calls.into_iter().filter(|call| !call.is_write()).collect();
        findings.claim(&format!("{who}_reads_refused_percent"), refused_percent(&reads), Below(1.0));
    }
    Ok(())
}

fn refused_percent(calls: &[Call]) -> Option<f64> {
    ratio(100 * calls.iter().filter(|call| call.status == Some(429)).count(), calls.len())
}

/// Repeats a request at an even pace, whatever the answers say.
fn spend_half(request: reqwest::RequestBuilder, limit: Limit) -> Task {
    let request = request.bearer_auth(TOKEN);
    Task::spawn(async move {
        let mut pace = tokio::time::interval(limit.window * 2 / limit.calls);
        while let Some(request) = request.try_clone() {
            pace.tick().await;
            tokio::spawn(async { request.send().await?.bytes().await });
        }
    })
}

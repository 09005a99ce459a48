//! The periodic work of a Service actor: polling Secrets, fetching ids ahead, and looking for drift.
//!
//! A check only reads. What it finds is read again, and put right, by an ordinary reconcile.

use std::{collections::BTreeSet, time::Duration};

use plan::service::{Guard, Plan, Read, Scope, Service};
use tokio::time::Instant;

use super::{Desire, Held, ServiceActor};
use crate::{
    Context, Error, metrics,
    reconcile::{Cause, Next, Pass, Reconciler},
};

const SECRET_PERIOD: Duration = Duration::from_secs(45);
const BROKEN_SECRET_PERIOD: Duration = Duration::from_secs(5);
/// Background reads let the more urgent ones of a burst go first.
const SOON: Duration = Duration::from_secs(2);
const AFTER_A_FAILURE: Duration = Duration::from_secs(30);
/// The listing of configs counts the backends. They are listed too when the budget has plenty of room for that,
/// and otherwise every so many checks.
const FULL_EVERY: u32 = 6;
const LISTS_PER_CHECK: f64 = 1.4;
const LISTS_PER_FULL_CHECK: f64 = 4.0;
const SHARE_OF_BUDGET: f64 = 0.1;

#[derive(Default)]
pub struct Schedule {
    pub repair_at: Option<Instant>,
    pub found_drift: bool,
    verify_at: Option<Instant>,
    verified: Option<Instant>,
    ids_at: Option<Instant>,
    drift_at: Option<Instant>,
    checks: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    /// Only the backends whose ids are not known.
    Ids,
    /// Shared listings of this age, and the configs.
    Counts(Duration),
    Full,
}

impl Schedule {
    pub fn repair_by(&mut self, at: Instant) {
        self.repair_at = Some(self.repair_at.map_or(at, |planned| planned.min(at)));
    }

    pub fn verify_soon(&mut self) {
        self.verify_at.get_or_insert_with(|| Instant::now() + SOON);
    }
}

/// `--drift-check-period`, stretched so that the whole fleet's checks stay within their part of the budget.
fn drift_period(context: &Context) -> Option<Duration> {
    Some(context.config.services.as_ref()?.drift_period?.max(affordable_period(context, LISTS_PER_CHECK)))
}

fn affordable_period(context: &Context, lists_per_check: f64) -> Duration {
    let own = metrics::ACTORS.with_label_values(&[ServiceActor::KIND]).get() as f64;
    let lists = lists_per_check * own / context.ownership.share().max(0.01);
    Duration::try_from_secs_f64(lists / (SHARE_OF_BUDGET * context.gateway.list_rate())).unwrap_or_default()
}

impl ServiceActor {
    pub(super) fn secrets_due(&self, context: &Context) -> Option<Instant> {
        let period = if self.secrets.has_faults() { BROKEN_SECRET_PERIOD } else { SECRET_PERIOD };
        let drift = context.config.services.as_ref().and_then(|it| it.drift_period);
        Some(self.secrets.polled()? + drift.map_or(period, |drift| drift.min(period)))
    }

    /// A write that nobody waits for can land until the fence has settled, so the account is looked at then.
    fn verify_due(&self, pass: &Pass) -> Option<Instant> {
        let late = pass.fence.unsettled_until().filter(|until| self.schedule.verified < Some(*until));
        [self.schedule.verify_at, late].into_iter().flatten().min()
    }

    pub(super) fn next(&mut self, pass: &Pass) -> Next {
        let now = Instant::now();
        let mut timers = vec![self.secrets_due(&pass.context)];
        if let (Some(held), Some(_)) = (self.held.as_ref().filter(|held| !held.doubted), &self.good) {
            let ports = || held.live.ports.iter().flatten();
            if pass.cause <= Cause::Edit && ports().any(|port| port.id.is_none()) {
                self.schedule.repair_by(now);
            }
            let lacks_ids = ports().any(|port| port.id.is_some() && port.lacks_backend_ids());
            self.schedule.ids_at = lacks_ids.then(|| self.schedule.ids_at.unwrap_or(now + SOON));
            if self.schedule.drift_at.is_none() {
                let first = |period: Duration| now + period.mul_f64(pass.context.balancing.next_phase());
                self.schedule.drift_at = drift_period(&pass.context).map(first);
            }
            timers.extend([self.schedule.ids_at, self.schedule.drift_at, self.verify_due(pass)]);
        }
        let repairs = [self.schedule.repair_at, self.refusals.retry_at].map(|at| Some((at?, Cause::Repair)));
        let timers = timers.into_iter().map(|at| Some((at?, Cause::Timer)));
        repairs.into_iter().chain(timers).flatten().min().map_or(Next::Idle, |(at, cause)| Next::At(at, cause))
    }

    pub(super) async fn check(&mut self, pass: &Pass, service: &Service) -> Result<Next, Error> {
        let now = Instant::now();
        let is_due = |at: Option<Instant>| at.is_some_and(|at| at <= now);
        if is_due(self.secrets_due(&pass.context)) && self.secrets.poll(&pass.context, &self.key).await {
            return Ok(Next::At(now, Cause::Repair));
        }
        let period = drift_period(&pass.context).filter(|_| is_due(self.schedule.drift_at));
        let depth = match period {
            _ if is_due(self.verify_due(pass)) => Depth::Full,
            Some(_) if self.schedule.checks % FULL_EVERY == FULL_EVERY - 1 => Depth::Full,
            Some(period) if affordable_period(&pass.context, LISTS_PER_FULL_CHECK) <= period / 2 => Depth::Full,
            Some(period) => Depth::Counts(period / 2),
            None if is_due(self.schedule.ids_at) => Depth::Ids,
            None => return Ok(self.next(pass)),
        };
        let Some((good, mut held)) =
            self.good.clone().and_then(|good| Some((good, self.held.take_if(|it| !it.doubted)?)))
        else {
            return Ok(self.next(pass));
        };
        // Waiting for budget must not delay what else is due, so the check gives way and starts again.
        let others = [self.secrets_due(&pass.context), self.schedule.repair_at, self.refusals.retry_at];
        let deadline = others
            .into_iter()
            .flatten()
            .min()
            .map_or(now + Duration::from_secs(3600), |at| at.max(now + BROKEN_SECRET_PERIOD));
        let outcome = tokio::time::timeout_at(deadline, self.compare(pass, service, &good, &mut held, depth)).await;
        self.held = Some(held);
        let schedule = &mut self.schedule;
        match outcome {
            Err(_) => {}
            Ok(Err(error)) if error.is_interruption() => return Err(error),
            Ok(Err(error)) if !error.is_not_found() => {
                tracing::warn!(service = %self.key, %error, "cannot check the NodeBalancer; trying again later");
                let later = Some(Instant::now() + period.map_or(AFTER_A_FAILURE, |period| period.min(AFTER_A_FAILURE)));
                schedule.verify_at = later.filter(|_| depth == Depth::Full).or(schedule.verify_at);
                (schedule.ids_at, schedule.drift_at) = (later, schedule.drift_at.and(schedule.drift_at.max(later)));
                schedule.verified = schedule.verified.max((depth == Depth::Full).then_some(now));
            }
            Ok(verdict) => {
                if let Some(period) = period {
                    (schedule.drift_at, schedule.checks) = (Some(now + period), schedule.checks.wrapping_add(1));
                }
                if depth == Depth::Full {
                    (schedule.verify_at, schedule.verified) = (None, Some(now));
                }
                schedule.ids_at = None;
                if !verdict.unwrap_or(false) {
                    schedule.found_drift = true;
                    self.held.iter_mut().for_each(|held| held.doubted = true);
                    return Ok(Next::At(now, Cause::Repair));
                }
            }
        }
        Ok(self.next(pass))
    }

    /// Whether the account is as wanted, as far as `depth` shows.
    async fn compare(
        &self,
        pass: &Pass,
        service: &Service,
        good: &Desire,
        held: &mut Held,
        depth: Depth,
    ) -> Result<bool, Error> {
        let (account, common, id) = (self.account(pass, service), &pass.context.balancing, held.recorded.id);
        let wanted = good.wanted(&pass.context, &self.key, Some(&held.recorded), &self.refusals.reasons).await?;
        if depth != Depth::Ids {
            // A shared listing may be older than our last write, so only a direct read can show a difference.
            let is_fine = |it: &linode::balancers::NodeBalancer| it.id == id && wanted.is_met_by(it);
            if !matches!(depth, Depth::Counts(age) if common.balancers(&pass.linode, age).await?.iter().any(is_fine)) {
                let Some(balancer) = account.balancer(id).await? else { return Ok(false) };
                held.live.balancer = balancer;
            }
            let has_had_one = !self.record.own_firewalls.is_empty() || !self.record.lent_firewalls.is_empty();
            if wanted.intent.firewall != Guard::None || has_had_one {
                let known = match depth {
                    Depth::Counts(age) => {
                        let listed = common.firewalls(&pass.linode, age).await?;
                        listed.iter().filter(|firewall| firewall.entities.contains(&id.into())).cloned().collect()
                    }
                    _ => account.firewalls(Some(id)).await?,
                };
                if !account.judge(Some(id), &known).plan(&wanted, "").steps.is_empty() {
                    held.recorded.applied.firewall = None;
                    return Ok(false);
                }
            }
            account.read(&mut held.live, &[Read::Ports].into()).await?;
        }
        let ports = held.live.ports.iter().flatten().filter(|port| depth == Depth::Full || port.lacks_backend_ids());
        let reads: BTreeSet<_> = ports.filter_map(|port| port.id.map(Read::Backends)).collect();
        account.read(&mut held.live, &reads).await?;
        Ok(Plan::new(&wanted, &held.live, Scope::All).is_settled())
    }
}

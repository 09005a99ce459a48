//! Gives a Service its NodeBalancer: finds or makes it, configures it, publishes it, and only then retires the former.

use std::time::Duration;

use linode::balancers::{self, NodeBalancer};
use plan::service::{
    Invalid, Live, Read, Recorded, Scope, Service, Step, Wanted,
    annotations::PREFIX,
    claims::{self, Standing},
    status::{self, Reason},
};
use tokio::time::Instant;

use super::{
    Desire, Failure, Held, ServiceActor,
    calls::{self, Reply},
    converge::{Converged, MOST_REFUSALS},
    desire::RIGHTS_MISSING,
    refusals,
};
use crate::{
    Error,
    reconcile::{Cause, Next, Pass},
};

const RIGHTS_RECHECK: Duration = Duration::from_secs(30);
const WATCH_PATIENCE: Duration = Duration::from_secs(20);

impl ServiceActor {
    pub(super) async fn ensure(&mut self, pass: &Pass, service: &Service) -> Result<Next, Failure> {
        let began = Instant::now();
        self.reporter.begin(pass);
        self.refusals.expire(pass.cause == Cause::Edit);
        if pass.cause == Cause::Edit || self.secrets_due(&pass.context).is_some_and(|due| due <= began) {
            self.secrets.poll(&pass.context, &self.key).await;
        }
        // However invalid the Service is, its NodeBalancer is noted: a change of type would wipe the status.
        let is_identified = self.held.is_none() && self.record.balancer.is_none();
        if is_identified && !self.is_surely_shared(pass, service) {
            self.identify(pass, service).await?;
        }
        let has_balancer = self.held.is_some() || self.record.balancer.is_some();
        if !has_balancer && pass.context.config.services.as_ref().is_some_and(|it| it.bgp.is_some()) {
            return self.serve_shared_address(pass, service).await;
        }

        let desire = Desire::of(&pass.context, service, &mut self.secrets).await?;
        let (mut held, is_new) = match self.locate(pass, service, &desire, is_identified).await? {
            Some(held) => (held, false),
            None => (self.create(pass, service, &desire).await?, true),
        };
        tracing::Span::current().record("linode.nodebalancer.id", held.recorded.id.to_string());
        let converged = self.converge(pass, service, &desire, &mut held, Scope::All).await;
        if let Ok(Converged { wanted, .. }) = &converged {
            self.note_applied(&mut held, wanted);
        }
        let (recorded, balancer) = (held.recorded.clone(), held.live.balancer.clone());
        self.held = Some(held);
        if converged.is_ok() || self.record.balancer_id() == Some(recorded.id) {
            self.hold(service, recorded.clone(), &balancer);
        }
        let Converged { wanted, mut changes } = converged.map_err(|error| explain(service, error))?;
        changes.extend(is_new.then(|| format!("create NodeBalancer {}", recorded.id)));
        self.good = Some(desire);

        self.find_strays(pass, service, &wanted, &balancer).await?;
        let mut notices =
            [&wanted.intent.notices[..], &wanted.hosts.notices, &status::ignored_edits(&wanted.intent, &recorded)]
                .concat();
        if notices.iter().any(|notice| notice.reason == RIGHTS_MISSING) {
            self.schedule.repair_by(Instant::now() + RIGHTS_RECHECK);
        }
        notices.extend(self.in_bgp_mode_notice(pass));
        self.reporter.changed(pass, &changes, std::mem::take(&mut self.schedule.found_drift), began);
        self.publish(pass, &wanted, &balancer, notices).await?;
        self.retire_superseded(pass, service).await?;
        if pass.cause == Cause::Edit && changes.is_empty() {
            // An edit that changes nothing is how a user asks for a look at the account.
            self.schedule.verify_soon();
        }
        Ok(self.next(pass))
    }

    /// While the Service cannot be served as it asks, it is served by the settings that were last applied in full.
    pub(super) async fn keep_last_good(&mut self, pass: &Pass, service: &Service, scope: Scope) -> Result<(), Error> {
        let served = self.held.as_ref().filter(|held| self.record.balancer_id() == Some(held.recorded.id));
        let Some((good, (id, doubted))) = self.good.clone().zip(served.map(|it| (it.recorded.id, it.doubted))) else {
            return Ok(());
        };
        if doubted {
            let Some(balancer) = self.account(pass, service).balancer(id).await? else { return Ok(()) };
            self.see_balancer(pass, service, &good, balancer).await?;
        }
        let Some(mut held) = self.held.take() else { return Ok(()) };
        let outcome = self.converge(pass, service, &good, &mut held, scope).await;
        if let Ok(Converged { wanted, changes }) = &outcome {
            self.reporter.applied(pass, changes, std::mem::take(&mut self.schedule.found_drift));
            if scope == Scope::All {
                self.note_applied(&mut held, wanted);
            }
        }
        self.held = Some(held);
        outcome.map(drop)
    }

    fn note_applied(&self, held: &mut Held, wanted: &Wanted) {
        held.live.record(&mut held.recorded, wanted);
        // A successor has to read the firewall, or it would not know of the notice.
        held.recorded.applied.firewall.take_if(|_| self.reporter.firewall_notice.is_some());
    }

    /// Looks for the NodeBalancer of a Service whose record names none.
    async fn identify(&mut self, pass: &Pass, service: &Service) -> Result<(), Failure> {
        let Some(balancer) = self.account(pass, service).current().await? else { return Ok(()) };
        self.account(pass, service).check_right(&balancer)?;
        let held = Held::new(balancer, service);
        self.record.balancer = Some(held.recorded.clone());
        self.held = Some(held);
        Ok(self.store_record(pass).await?)
    }

    /// Takes the NodeBalancer out of `self`, or finds it. `None` says that one has to be made.
    async fn locate(
        &mut self,
        pass: &Pass,
        service: &Service,
        desire: &Desire,
        was_sought: bool,
    ) -> Result<Option<Held>, Failure> {
        let named = desire.intent.disposal.balancer_id;
        let target = named.or(self.record.balancer_id());
        if self.held.is_none() && target == self.record.balancer_id() {
            self.held = self.assume(pass, service, desire).await?;
        }
        let is_target = |held: &Held| target.is_none_or(|id| id == held.recorded.id);
        if !self.held.as_ref().is_some_and(|held| is_target(held) && !held.doubted) {
            let account = self.account(pass, service);
            let balancer = match named {
                Some(id) => Some(account.named(id).await?),
                None if was_sought => None,
                None => account.current().await?,
            };
            let Some(balancer) = balancer else {
                self.held = None;
                return Ok(None);
            };
            account.check_right(&balancer)?;
            self.claim(pass, service, &balancer).await?;
            self.see_balancer(pass, service, desire, balancer).await?;
        }
        if let Some(id) = self
            .held
            .as_ref()
            .filter(|it| desire.subnet.is_some() && it.recorded.subnets.is_none())
            .map(|it| it.recorded.id)
        {
            let subnets = self.account(pass, service).backend_subnets(id).await?;
            self.held.iter_mut().for_each(|held| held.recorded.subnets = Some(subnets.clone()));
        }
        Ok(self.held.take())
    }

    /// The NodeBalancer by the record alone, if the Service is as it was when that was written.
    async fn assume(&mut self, pass: &Pass, service: &Service, desire: &Desire) -> Result<Option<Held>, Error> {
        let is_published = |it: &Recorded| service.published().is_some_and(|entry| it.is_named_by(entry));
        let Some(recorded) = self.record.balancer.clone().filter(is_published) else { return Ok(None) };
        let wanted = desire.wanted(&pass.context, &self.key, Some(&recorded), &self.refusals.reasons).await?;
        let Some(balancer) = Live::assume_balancer(&recorded, &wanted) else { return Ok(None) };
        self.schedule.verify_soon();
        Ok(Some(Held { live: Live::assume(balancer, &recorded, &wanted), recorded, doubted: false }))
    }

    /// Holds a NodeBalancer that has just been read, with whatever else is known of it.
    async fn see_balancer(
        &mut self,
        pass: &Pass,
        service: &Service,
        desire: &Desire,
        balancer: NodeBalancer,
    ) -> Result<(), Error> {
        if let Some(mut held) = self.held.take_if(|held| held.recorded.id == balancer.id) {
            held.live.balancer = balancer;
            let read = self.account(pass, service).read(&mut held.live, &[Read::Ports].into()).await;
            held.doubted = read.is_err();
            self.held = Some(held);
            return read;
        }
        self.held = Some(match self.record.balancer.clone().filter(|recorded| recorded.is(&balancer)) {
            Some(recorded) => {
                let wanted = desire.wanted(&pass.context, &self.key, Some(&recorded), &self.refusals.reasons).await?;
                self.schedule.verify_soon();
                Held { live: Live::assume(balancer, &recorded, &wanted), recorded, doubted: false }
            }
            None => Held::new(balancer, service),
        });
        Ok(())
    }

    /// Makes sure that no Service on another replica adopts the NodeBalancer at the same moment.
    async fn claim(&mut self, pass: &Pass, service: &Service, balancer: &NodeBalancer) -> Result<(), Failure> {
        let is_marked = plan::service::Mark::of(&self.key).is_on(&balancer.label);
        if is_marked && self.record.creating
            || claims::standing(service, Some(&self.record), balancer) > Standing::Claims
        {
            return Ok(());
        }
        self.record.claim = Some(balancer.id);
        self.store_record(pass).await?;
        let version = pass.context.services.get(&self.key).map(|stored| stored.version).unwrap_or_default();
        let caught_up = tokio::time::timeout(WATCH_PATIENCE, pass.context.services.caught_up(version));
        caught_up.await.map_err(|_| Error::KubeTimeout("watch Services"))?;
        self.account(pass, service).check_right(balancer)
    }

    async fn create(&mut self, pass: &Pass, service: &Service, desire: &Desire) -> Result<Held, Failure> {
        let (context, creation) = (&pass.context, &desire.intent.creation);
        if !creation.faults.is_empty() {
            return Err(Invalid(creation.faults.clone()).into());
        }
        let mut frontend = None;
        if let Some(wanted) = &creation.frontend {
            let setting = format!("annotation {PREFIX}frontend-vpc-name or frontend-subnet-name");
            frontend = Some(context.vpcs.subnet(&wanted.subnet, &setting).await?);
        }
        let mut known = self.account(pass, service).firewalls_for(None, &desire.intent.firewall).await?;
        let (mut refusals, mut label) = (0, None);
        loop {
            let wanted = desire.wanted(context, &self.key, None, &self.refusals.reasons).await?;
            if wanted.hosts.list.is_empty() {
                return Err(self.reporter.no_backends(pass, &wanted.hosts.notices));
            }
            let (steps, mut firewall) = self.plan_firewall(pass, service, None, &wanted, &known);
            self.record.creating = true;
            self.record.creating_firewall |= steps.iter().any(|step| matches!(step, Step::CreateFirewall(_)));
            self.store_record(pass).await?;
            for step in &steps {
                if let Reply::Firewall(made) = calls::prepare_firewall(&pass.linode, step).await? {
                    firewall = Some(made.id);
                    known.push(made);
                }
            }
            known.retain(|it| !steps.contains(&Step::DeleteFirewall(it.id)));
            self.plan_firewall(pass, service, None, &wanted, &known);

            let mut new = wanted.new_balancer(&context.config.policy, frontend, firewall);
            new.label = label.clone().unwrap_or(new.label);
            let sent = |field: &str| {
                let config = new.configs.get(refusals::index(field, "configs")?)?;
                Some(config.nodes.get(refusals::index(field, "nodes")?)?.address.ip())
            };
            match pass.linode.call(balancers::create(&new)).await {
                Ok(balancer) => {
                    let mut recorded = Held::new(balancer.clone(), service).recorded;
                    recorded.subnets = Some(new.backend_vpcs.iter().map(|link| link.subnet_id).collect());
                    recorded.applied = wanted.digests(&recorded);
                    return Ok(Held { live: Live::assume(balancer, &recorded, &wanted), recorded, doubted: false });
                }
                Err(error) if refusals < MOST_REFUSALS && self.refusals.note(&error, sent) => refusals += 1,
                Err(Error::Linode(error)) if error.is_about("label") && label.is_none() => {
                    // One that is free for the Service to have is adopted by the next reconcile.
                    let account = self.account(pass, service);
                    let marked = account.marked().await?;
                    if marked.is_empty() || marked.iter().any(|it| account.check_right(it).is_ok()) {
                        return Err(Error::Linode(error).into());
                    }
                    label = Some(wanted.mark().further_balancer_label(&context.config.policy.prefix, marked.len()));
                }
                Err(error) => return Err(explain(service, error)),
            }
        }
    }

    /// Enters the NodeBalancer in the record, and the one that it replaces among the superseded.
    fn hold(&mut self, service: &Service, recorded: Recorded, balancer: &NodeBalancer) {
        let former = self.record.balancer.replace(recorded).map(|former| former.id);
        // If the status names the new one already, the Go CCM made the move, and has dealt with the former.
        self.record.superseded.extend(former.filter(|_| !service.publishes(balancer)));
        self.record.superseded.remove(&balancer.id);
        self.record.claim = None;
    }

    /// A create whose reply was lost may have made a NodeBalancer that the Service does not use.
    async fn find_strays(
        &mut self,
        pass: &Pass,
        service: &Service,
        wanted: &Wanted,
        used: &NodeBalancer,
    ) -> Result<(), Error> {
        let is_another = self.record.creating && !wanted.mark().is_on(&used.label);
        self.record.creating &= is_another;
        if is_another {
            let is_unsettled = pass.fence.is_unsettled();
            let stray = self.account(pass, service).labelled().await?;
            self.record.creating = stray.is_none() && is_unsettled;
            self.record.superseded.extend(stray.filter(|it| wanted.cluster.is_in(&it.tags)).map(|it| it.id));
        }
        if let Some(until) =
            pass.fence.unsettled_until().filter(|_| self.record.creating || self.record.creating_firewall)
        {
            self.schedule.repair_by(until.max(Instant::now() + Duration::from_secs(1)));
            self.held.iter_mut().for_each(|held| held.recorded.applied.firewall = None);
        }
        Ok(())
    }
}

impl Held {
    pub(super) fn new(balancer: NodeBalancer, service: &Service) -> Self {
        Self { recorded: Recorded::new(&balancer, service), live: Live::bare(balancer), doubted: false }
    }
}

/// Adds the annotations behind the fields that the API has refused.
fn explain(service: &Service, error: Error) -> Failure {
    let fields = error.linode().map_or(&[][..], linode::Error::problems).iter().filter_map(|it| it.field.as_deref());
    let mut culprits: Vec<_> = fields.filter_map(|field| status::blame(service, field)).collect();
    culprits.dedup();
    if culprits.is_empty() {
        error.into()
    } else {
        Failure::new(Reason::LinodeRefused, format!("{error} ({})", culprits.join(", ")))
    }
}

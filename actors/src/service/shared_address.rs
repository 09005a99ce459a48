//! A Service's side of Cilium BGP. The BGP sharer makes all the calls; the Service actor asks for them and reports.

use std::{net::Ipv4Addr, time::Duration};

use plan::service::{Service, annotations::Notice, status::Reason};
use tokio::time::Instant;

use super::{Failure, ServiceActor};
use crate::{
    Error,
    reconcile::{Cause, Next, Pass},
};

const POLL: Duration = Duration::from_secs(1);

fn is_bgp_mode(pass: &Pass) -> bool {
    pass.context.config.services.as_ref().is_some_and(|services| services.bgp.is_some())
}

// CALL SITE: replace with crate::bgp::address_of.
async fn address_of(_: &Pass, _: &Service) -> Result<Option<Ipv4Addr>, Error> {
    Ok(None)
}

impl ServiceActor {
    pub(super) async fn serve_shared_address(&mut self, pass: &Pass, service: &Service) -> Result<Next, Failure> {
        self.record.bgp = true;
        self.store_record(pass).await?;
        let Some(address) = address_of(pass, service).await? else {
            self.store(pass, None, Some((Reason::AddressPending, "waiting for a shared address; see the Warnings")))
                .await?;
            return Ok(Next::At(Instant::now() + POLL, Cause::Repair));
        };
        self.reporter.changed(pass, &[], false, Instant::now());
        self.store(pass, None, Some((Reason::Ready, &format!("Cilium announces {address}")))).await?;
        Ok(Next::Idle)
    }

    /// `Some` while the sharer has yet to give the address back.
    pub(super) async fn release_shared_address(&self, pass: &Pass, service: &Service) -> Result<Option<Next>, Error> {
        let is_pending = is_bgp_mode(pass) && address_of(pass, service).await?.is_some();
        Ok(is_pending.then(|| Next::At(Instant::now() + POLL, Cause::Repair)))
    }

    pub(super) fn in_bgp_mode_notice(&self, pass: &Pass) -> Option<Notice> {
        let message = "--load-balancer-type is cilium-bgp, but this Service has a NodeBalancer and keeps it; make a new Service to get a shared address";
        is_bgp_mode(pass).then(|| Notice { reason: "NodeBalancerKept", message: message.into() })
    }
}

//! Compares a cluster with an account, for a controller that runs as [`crate::Launch::routed`] starts it.
//!
//! It shares no code with the controller and reads none of its records: a NodeBalancer belongs to the Service whose
//! status names it, and a Linode to the Node of the same name.

mod nodes;
mod services;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Result, ensure};
use ipnet::Ipv4Net;
use k8s_openapi::api::core::v1::{Node, Service};

use crate::World;
use crate::simulator::{Account, Balancer, Firewall, Id};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Leaked,
    Duplicated,
    Stale,
    /// Also something foreign that was changed.
    WronglyDeleted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub kind: Kind,
    pub text: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Leaked => "leaked",
            Kind::Duplicated => "duplicated",
            Kind::Stale => "stale",
            Kind::WronglyDeleted => "wrongly deleted",
        };
        write!(f, "{kind}: {}", self.text)
    }
}

impl Kind {
    pub fn of(self, text: String) -> Violation {
        Violation { kind: self, text }
    }
}

/// What the cluster and the account do not tell by themselves.
#[derive(Clone, Debug, Default)]
pub struct Knowledge {
    /// Nodes whose Linodes live and that nobody has deleted.
    pub nodes: BTreeSet<String>,
    /// The NodeBalancer that each Service, by UID, was first seen with and has to keep.
    pub balancers: BTreeMap<String, Id>,
    pub foreign_balancers: Vec<Balancer>,
    pub foreign_firewalls: Vec<Firewall>,
    /// Ranges that someone else put on an instance's interface.
    pub foreign_ranges: Vec<(Id, Ipv4Net)>,
}

#[derive(Clone, Debug)]
pub struct Scene {
    pub nodes: Vec<Node>,
    pub services: Vec<Service>,
    pub account: Account,
}

impl Scene {
    pub async fn observe(world: &World) -> Result<Self> {
        let (nodes, services) = (world.all_nodes().await?, world.all_services().await?);
        Ok(Self { nodes, services, account: world.cloud.inspect(Account::clone) })
    }

    /// All that is wrong, if the controller has had the time to finish.
    pub fn violations(&self, known: &Knowledge) -> Vec<Violation> {
        [nodes::check(self, known), self.shared_pod_cidrs(), services::check(self, known)].concat()
    }
}

impl World {
    /// Waits until the audit finds nothing.
    pub async fn await_audit(&self, known: &Knowledge) -> Result<Scene> {
        self.eventually("the account matches the cluster", async || {
            let scene = Scene::observe(self).await?;
            let violations: Vec<_> = scene.violations(known).iter().map(ToString::to_string).collect();
            ensure!(violations.is_empty(), "\n{}", violations.join("\n"));
            Ok(scene)
        })
        .await
    }
}

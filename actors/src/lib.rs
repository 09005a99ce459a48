//! The actors of linode-ccm: shards, gateway, inventory, Nodes, routes and Services.

pub mod allocator;
mod bgp;
pub mod cluster;
pub mod config;
mod context;
mod controller;
pub mod delays;
mod dispatch;
mod error;
pub mod gateway;
pub mod inventory;
mod listing;
pub mod metrics;
pub mod node;
pub mod ownership;
pub mod preview;
pub mod reconcile;
mod route;
mod service;
pub mod shards;
pub mod supervise;
pub mod vpcs;
mod warned;

pub use config::Config;
pub use context::Context;
pub use controller::run;
pub use error::{Error, OrGone};

/// Every lock here guards plain data that a panic cannot leave half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

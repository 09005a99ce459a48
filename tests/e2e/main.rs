//! The binary as a black box, between a real Kubernetes API server and the Linode simulator.

mod call_counts;
mod control_plane;
mod demo;
mod fleet;
mod operating;
mod pod_cidrs;
mod services;
mod support;

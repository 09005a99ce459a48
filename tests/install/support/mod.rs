pub mod cluster;
pub mod files;
pub mod kubelet;
pub mod machines;
pub mod variables;

//! The decisions of linode-ccm, with no I/O, clock or async.

pub mod ipam;

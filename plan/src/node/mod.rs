//! Nodes: what is kept of one, which instance it is, and what to write to it.

mod object;

pub use object::*;

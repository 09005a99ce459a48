//! Nodes: what is kept of one, which instance it is, and what to write to it.

mod addresses;
mod changes;
mod matching;
mod note;
mod object;
#[cfg(test)]
pub(crate) mod tests;

pub use addresses::AddressError;
pub use changes::*;
pub use matching::*;
pub use note::*;
pub use object::*;

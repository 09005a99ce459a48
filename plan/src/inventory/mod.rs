//! What is known of the account's instances and their places in the VPCs, how old that is, and what to read next.

mod attachment;
mod catalog;
mod shelf;
mod survey;
#[cfg(test)]
mod tests;

pub use attachment::{Interface, VpcIpv6};
pub use catalog::{Answer, Catalog, Need, Question, Sighting, Who};
pub use survey::{Scope, Survey, Target};

//! Services: from annotations to wanted state, and from wanted and observed state to steps.
//!
//! ```text
//! Service -> Intent -> Wanted (+ certificates, hosts, subnet) -+-> Plan: reads first, then steps
//!            Record -> Live   (+ what the API says) -----------+
//! ```

pub mod acl;
pub mod annotations;
pub mod claims;
pub mod firewall;
pub mod hosts;
mod identity;
mod intent;
mod live;
mod object;
pub mod orphans;
mod policy;
mod ports;
mod record;
pub mod status;
mod steps;
#[cfg(test)]
mod tests;
pub mod tls;
mod wanted;

pub use identity::*;
pub use intent::*;
pub use live::*;
pub use object::*;
pub use policy::*;
pub use ports::PortIntent;
pub use record::*;
pub use steps::*;
pub use wanted::*;

//! Services: from annotations to wanted state, and from wanted and observed state to steps.

mod object;
mod policy;

pub use object::*;
pub use policy::*;

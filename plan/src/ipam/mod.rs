//! Pod CIDRs: how the pool is cut, and which Node gets which block.

mod layout;

pub use layout::{Layout, LayoutError};

//! Pod CIDRs: how the pool is cut, and which Node gets which block.

mod layout;
mod ledger;
mod pool;
mod trouble;

pub use layout::{Layout, LayoutError};
pub use ledger::{Ledger, NodeKey, Predecessor, Refusal, Sighting, preview};
pub use pool::Usage;
pub use trouble::Trouble;

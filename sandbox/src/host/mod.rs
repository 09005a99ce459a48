//! What the sandbox needs from the machine: processes, directories, ports and certificates.

pub(crate) mod background;
pub mod certificate;
mod port;
mod process;
mod relay;

pub use port::Port;
pub use process::{Process, Scratch};
pub use relay::Relay;

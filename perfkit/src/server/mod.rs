//! Servers that a test starts, watches and always stops.

mod log;
mod process;
mod running;
mod scratch;
mod spec;

pub(crate) use process::Process;
pub use running::Running;
#[cfg(feature = "database")]
pub(crate) use running::{await_ready, free_ports};
pub(crate) use scratch::Scratch;
pub use spec::Server;

//! Servers that a test starts, watches and always stops.

mod log;
mod process;
mod ready;
mod running;
mod scratch;
mod spec;

pub(crate) use process::Process;
pub(crate) use ready::await_ready;
pub use running::Running;
#[cfg(feature = "database")]
pub(crate) use running::free_ports;
pub(crate) use scratch::Scratch;
pub use spec::Server;

//! Runs tests one at a time, each with a time limit, a journal and a clean end.

mod host;
mod invocation;
mod lock;
mod resources;
mod session;
mod settings;
mod suite;
mod supervise;
mod test;

pub use session::Session;
#[cfg(feature = "database")]
pub(crate) use settings::Backend;
pub use suite::Suite;
pub(crate) use supervise::panic_message;
pub use test::Test;

//! Answers that are streams of server-sent events.

mod reader;
mod rules;
mod timing;

pub use reader::Event;
pub(crate) use reader::EventReader;
pub use rules::Events;
pub(crate) use timing::Stopwatch;
pub(super) use timing::exchange;

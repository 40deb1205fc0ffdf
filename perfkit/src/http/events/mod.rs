//! Responses that are streams of server-sent events.

mod reader;
mod rules;
mod timing;

pub use reader::Event;
pub(crate) use reader::{EventReader, MAX_MESSAGE};
pub use rules::Events;
pub(crate) use timing::event_series;
pub(super) use timing::exchange;

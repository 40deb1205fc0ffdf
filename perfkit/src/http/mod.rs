//! Requests, and the one client that carries them.
//!
//! A [`Request`] is `render`ed to bytes before its due time. Each thread of a load has one
//! `client`, whose `pool` holds its `http1` and `http2` connections and ends with the load.

mod budget;
mod call;
mod capture;
mod client;
mod cookies;
mod credentials;
mod encoding;
mod endpoint;
mod events;
mod framing;
mod http1;
mod http2;
mod intake;
mod keep_alive;
mod pool;
mod render;
mod request;
mod response;
mod scarcity;
mod steps;
mod target;
mod upgrade;
mod url;
mod validate;

pub use capture::Capture;
pub(crate) use client::HttpClient;
pub use endpoint::Endpoint;
pub use events::{Event, Events};
pub(crate) use events::{EventReader, MAX_MESSAGE, event_series};
pub(crate) use render::Rendered;
pub use request::Request;
pub use response::Response;
pub use steps::{Generated, Mix};
pub use target::Target;

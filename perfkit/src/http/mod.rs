//! Requests, and the connections that carry them.
//!
//! Requests go over hyper's connection API, one connection to a user, with no pool, redirect,
//! proxy or retry in between.

mod browser;
mod connection;
mod data;
mod endpoint;
mod events;
mod flow;
mod http2;
mod lasting;
mod origin;
mod quiet;
mod read_ahead;
mod relay;
mod render;
mod request;
mod response;
mod spare_headers;
mod steps;
mod streaming;
mod template;
mod tls;
mod variables;
mod websocket;

pub(crate) use browser::Browser;
pub use data::Data;
pub use endpoint::Endpoint;
pub use events::{Event, Events};
pub(crate) use events::{EventReader, Stopwatch};
pub use flow::Flow;
pub(crate) use render::Rendered;
pub use request::Request;
pub use response::Response;
pub use steps::{Generated, Mix};
pub(crate) use template::{Escape, Place, RESERVED, Scope, Template};
pub use tls::Trust;
pub use variables::{Capture, Variables};
use websocket::LARGEST_FRAME;
pub use websocket::WebSocket;
pub(crate) use websocket::open_socket;

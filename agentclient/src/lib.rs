//! The one client of the chat-and-agent protocol, for people, viewers and adapters.

mod gateway;
mod rest;

pub use gateway::Gateway;
pub use rest::{Api, CallError, Client};

//! The chat-and-agent protocol as serde types. `docs/protocol.md` describes it in prose.
//!
//! A value that parses fits the contract, so parsing is how both ends check it. Unknown fields
//! are ignored; a missing field, a wrong type or an unknown frame type is an error.

mod gateway;
mod ids;
mod rest;
mod run;
mod settings;

pub use gateway::{
    ClientFrame, Hello, Identify, Invocation, MessageCreated, RunUpdate, RunUpdated, ServerFrame,
};
pub use ids::{ChannelId, InvalidId, MessageId, PrincipalId, RunId, ThreadId};
pub use rest::{
    Channel, Clock, Context, Credentials, DatabaseInfo, FinishRun, Jwk, Jwks, Message, NewChannel,
    NewMessage, Posted, Problem, Registration, StartRun, TriggerState, path,
};
pub use run::{Run, RunState};
pub use settings::{Limit, Settings, SettingsReport, launch};

//! Paths and bodies of the REST API.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{ChannelId, MessageId, PrincipalId, RunId, RunState, ThreadId};

/// The paths of the API. `{run_id}` stands for a [`RunId`].
pub mod path {
    /// `GET`: 200 once the server takes calls.
    pub const READY: &str = "/readyz";
    /// `GET`: the keys that sign invocation tokens.
    pub const JWKS: &str = "/.well-known/jwks.json";
    /// `GET`: default and effective settings.
    pub const SETTINGS: &str = "/v1/settings";
    /// `GET`: the database's clock.
    pub const CLOCK: &str = "/v1/clock";
    /// `GET`: the database's engine and durability.
    pub const DATABASE: &str = "/v1/database";
    /// `POST`: register a person.
    pub const PEOPLE: &str = "/v1/people";
    /// `POST`: register an agent.
    pub const AGENTS: &str = "/v1/agents";
    /// `POST`: make a channel.
    pub const CHANNELS: &str = "/v1/channels";
    /// `POST`: post a message.
    pub const MESSAGES: &str = "/v1/messages";
    /// `GET`: a run as stored.
    pub const RUN: &str = "/v1/runs/{run_id}";
    /// `GET`: the thread that a run answers.
    pub const RUN_CONTEXT: &str = "/v1/runs/{run_id}/context";
    /// `POST`: start a run.
    pub const RUN_START: &str = "/v1/runs/{run_id}/start";
    /// `POST`: finish a run.
    pub const RUN_FINISH: &str = "/v1/runs/{run_id}/finish";
    /// The WebSocket gateway.
    pub const GATEWAY: &str = "/v1/gateway";
}

/// Why a call or a frame was refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// For programs, such as `rate_limited`.
    pub code: String,
    /// For people.
    pub message: String,
}

impl Problem {
    /// The code of a refusal over a rate limit.
    pub const RATE_LIMITED: &str = "rate_limited";
}

/// A request to register a person or an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registration {
    /// A display name.
    pub name: String,
}

/// The answer to a registration.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    /// The new principal.
    pub id: PrincipalId,
    /// An access token, bound to the key that signed the registration's proof.
    pub token: String,
}

/// A request to make a channel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewChannel {
    /// A display name.
    pub name: String,
    /// The people and agents in it. The caller is always one.
    pub members: Vec<PrincipalId>,
}

/// The answer to making a channel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Channel {
    /// The new channel.
    pub channel_id: ChannelId,
}

/// A request to post a message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewMessage {
    /// An id that no other message has.
    pub message_id: MessageId,
    /// Where to post.
    pub channel_id: ChannelId,
    /// The thread to reply in. Without one, the message opens a thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_id: Option<ThreadId>,
    /// What it says.
    pub text: String,
    /// An agent of the channel to start a run for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mention: Option<PrincipalId>,
}

/// What became of a message's mention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TriggerState {
    /// The message mentions nobody.
    None,
    /// A run is queued and its invocation stored.
    Received,
    /// The message was kept, but the agent will not answer it.
    Rejected,
}

/// The answer to posting a message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Posted {
    /// The message.
    pub message_id: MessageId,
    /// The thread that it joined or opened.
    pub thread_id: ThreadId,
    /// The place of its `message.created` in the server's one sequence.
    pub event_seq: u64,
    /// What became of its mention.
    pub trigger_state: TriggerState,
    /// The run that its mention made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<RunId>,
}

/// A stored message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// The id that its author chose.
    pub message_id: MessageId,
    /// Its channel.
    pub channel_id: ChannelId,
    /// Its thread.
    pub thread_id: ThreadId,
    /// Who posted it.
    pub author_id: PrincipalId,
    /// What it says.
    pub text: String,
}

/// What an agent reads before it starts a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Context {
    /// The newest messages of the run's thread, oldest first.
    pub messages: Vec<Message>,
}

/// A request to start a run.
#[derive(Clone, Serialize, Deserialize)]
pub struct StartRun {
    /// The token from the run's invocation.
    pub token: String,
}

/// A request to finish a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishRun {
    /// `completed`, `failed` or `cancelled`.
    pub state: RunState,
}

/// A reading of the clock that stamps events.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clock {
    /// The database's time, read on the connection that writes events.
    pub now: DateTime<Utc>,
    /// The clock's tick, in microseconds.
    pub resolution_us: u32,
}

/// The database, as the connection that writes events sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DatabaseInfo {
    /// `sqlite` or `postgres`.
    pub engine: String,
    /// The engine's settings that decide whether a commit is synced.
    pub durability: BTreeMap<String, String>,
}

/// A public key (RFC 7517). Fields that a key's type lacks are empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Jwk {
    /// The key's id.
    pub kid: String,
    /// `EC`.
    pub kty: String,
    /// `P-256`.
    pub crv: String,
    /// The x coordinate, in base64url.
    pub x: String,
    /// The y coordinate, in base64url.
    pub y: String,
}

/// The keys that sign invocation tokens.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Jwks {
    /// The keys.
    pub keys: Vec<Jwk>,
}

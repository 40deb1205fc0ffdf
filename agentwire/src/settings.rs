//! The server's settings, and how a server is told them when it starts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The environment variables that a server is started with.
pub mod launch {
    /// The port to listen on, at 127.0.0.1.
    pub const PORT: &str = "AGENT_PORT";
    /// The URL of the database.
    pub const DATABASE_URL: &str = "AGENT_DATABASE_URL";
    /// Settings that differ from the defaults: `key=value`, separated by spaces.
    pub const SETTINGS: &str = "AGENT_SETTINGS";
    /// A way to misbehave on purpose.
    pub const FAULT: &str = "AGENT_FAULT";
}

/// A token bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    /// Calls a minute, in the long run.
    pub per_minute: u32,
    /// Calls that may come at once.
    pub burst: u32,
}

/// Every setting, under its dotted key. Durations travel as whole milliseconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// Registrations, for the whole server, and new channels, per principal.
    #[serde(rename = "ratelimit.create")]
    pub create: Limit,
    /// Messages, per principal.
    #[serde(rename = "ratelimit.message")]
    pub message: Limit,
    /// Messages that mention an agent, per principal.
    #[serde(rename = "ratelimit.trigger")]
    pub trigger: Limit,
    /// Gateway frames and calls on runs, per principal.
    #[serde(rename = "ratelimit.agent_runtime")]
    pub agent_runtime: Limit,
    /// How often a client must send a heartbeat.
    #[serde(rename = "sync.heartbeat_interval", with = "millis")]
    pub heartbeat_interval: Duration,
    /// How long a run's changes are gathered before viewers get them.
    #[serde(rename = "sync.run_patch_coalesce_interval", with = "millis")]
    pub coalesce_interval: Duration,
    /// Frames that may wait for one connection.
    #[serde(rename = "sync.outbound_queue_max")]
    pub outbound_queue_max: u32,
    /// Events that a consumer may hold without an ack.
    #[serde(rename = "agent.max_inflight_events")]
    pub max_inflight_events: u32,
    /// How long an event may go without an ack before it is sent again.
    #[serde(rename = "agent.ack_timeout", with = "millis")]
    pub ack_timeout: Duration,
    /// How long an invocation token is good for.
    #[serde(rename = "agent.invocation_token_ttl", with = "millis")]
    pub invocation_token_ttl: Duration,
}

impl Default for Settings {
    /// The reference server's defaults. A client reads a server's own from its API.
    fn default() -> Self {
        Self {
            create: Limit { per_minute: 60, burst: 20 },
            message: Limit { per_minute: 60, burst: 20 },
            trigger: Limit { per_minute: 30, burst: 10 },
            agent_runtime: Limit { per_minute: 1_200, burst: 200 },
            heartbeat_interval: Duration::from_secs(30),
            coalesce_interval: Duration::from_millis(250),
            outbound_queue_max: 10_000,
            max_inflight_events: 100,
            ack_timeout: Duration::from_secs(30),
            invocation_token_ttl: Duration::from_secs(60),
        }
    }
}

/// The answer to `GET /v1/settings`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SettingsReport {
    /// What the server uses when it is told nothing.
    pub defaults: Settings,
    /// What it uses now.
    pub effective: Settings,
}

pub(crate) mod millis {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u32(value.as_millis().try_into().map_err(serde::ser::Error::custom)?)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        u32::deserialize(from).map(|millis| Duration::from_millis(millis.into()))
    }
}

//! One settled arrival, call, delivery or timing, on its way to the recorder.

use super::SeriesId;
use crate::report::record::Class;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Outcome {
    #[default]
    Ok,
    Failed(Class),
    Throttled,
    Missed,
}

/// Times are nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sample {
    /// When its arrival was due, from the start of the load. This places it in a second.
    pub due: u64,
    /// When it ended, from the start of the load.
    pub end: u64,
    pub latency: u64,
    /// The part of the latency that was the generator's lag.
    pub lag: u64,
    /// The part of the latency that was spent waiting for a connection.
    pub wait: u64,
    /// How many alike this stands for.
    pub count: u64,
    pub bytes_received: u64,
    pub bytes_sent: u32,
    /// Makes it no arrival but a result `count` for this query, from an answer of `bytes_received`.
    pub query: Option<std::num::NonZeroU32>,
    pub series: SeriesId,
    pub segment: u16,
    /// The HTTP status, or 0.
    pub status: u16,
    pub outcome: Outcome,
    /// Whether the generator caused the miss, or caused the sample to be given up.
    pub own: bool,
}

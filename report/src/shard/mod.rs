//! One load sent from several processes, and their runs merged into one.
//!
//! There is no coordinator. Each [`Shard`] takes its share of one seeded schedule and stores a run
//! of its own; [`merge`] adds the runs up into a journal that is judged like any other.

mod journal;
mod merge;
mod roll;

pub use merge::merge;

pub use crate::model::{Shard, ShardSummary};

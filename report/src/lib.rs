//! What was asked of a server, what was found, and what it means.
//!
//! This is the half of perfkit that needs neither a clock nor a network:
//!
//! ```text
//! profile ──> schedule ──> (perfkit drives) ──> record ──> judge ──> render
//! ```
//!
//! Everything after `record` works from a stored run alone, so any report can be made again and
//! any rule can be tested on a hand-built record.
//!
//! ```
//! use perfkit_report::{profile::Profile, rule::Rule};
//!
//! let shape = Profile::ramp("1/s", "25/s", "10s").shape()?;
//! assert_eq!(shape.planned(), Some(130));
//! let rule: Rule = "p(95) < 0.5s".parse()?;
//! assert_eq!(rule.to_string(), "p95<500ms");
//! # Ok::<(), perfkit_report::Error>(())
//! ```

pub mod analysis;
pub mod compare;
mod error;
pub mod judge;
pub mod milestone;
mod noise;
pub mod profile;
pub mod record;
pub mod render;
pub mod rule;
pub mod shard;
pub mod store;
pub mod targets;
pub mod text;
pub mod units;

pub use error::{Error, Result};

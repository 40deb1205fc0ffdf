//! The statistics behind confidence intervals, comparisons and trends.
//!
//! A pause in the server slows every request in flight, and every recipient of one message. So
//! the unit of evidence is never the sample, but a stretch of the window or a whole run.

mod bootstrap;
mod inference;
mod trend;

pub(crate) use bootstrap::{Bootstrap, StandardError};
pub(crate) use inference::{Variance, holm};
pub(crate) use trend::Trend;

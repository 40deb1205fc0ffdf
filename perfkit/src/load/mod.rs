//! The load engine.
//!
//! [`Load`] gathers the settings, and `conduct` sees a load through from the test's thread. Each
//! `lane` is a thread that offers its share of the arrivals, by the `open` or the `closed` rule,
//! to `worker`s that run the [`Step`] and account for it.

mod arrival;
mod builder;
mod capacity;
mod closed;
mod conduct;
mod failure;
mod job;
mod lane;
mod open;
mod pacer;
mod pool;
mod results;
mod shared;
mod step;
mod threads;
mod together;
mod user;
mod worker;

pub use arrival::Arrival;
pub(crate) use arrival::IdPrefix;
pub use builder::{Load, LoadResult};
pub use capacity::Capacity;
pub use failure::Failure;
pub use job::Job;
pub(crate) use lane::Lane;
pub(crate) use results::{Pointer, Query};
pub(crate) use shared::Shared;
pub use step::Step;
pub(crate) use step::{Outline, Setup};
pub(crate) use threads::{Duty, Pulse, spawn_runtime};
pub(crate) use user::Traffic;
pub use user::User;

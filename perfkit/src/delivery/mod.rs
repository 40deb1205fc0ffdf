//! Deliveries are expected, not just counted: each publication names who must receive it.

mod ledger;
mod order;
mod past;
#[cfg(test)]
mod tests;
mod tracker;

pub(crate) use tracker::SERIES;
pub use tracker::{Audience, Publication, Receipt, Recipient, Tracker};

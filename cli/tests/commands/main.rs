//! The `perfkit` binary, run as a user runs it.

mod capacity;
mod history;
mod refusals;
mod rig;
mod run;
mod scenarios;
mod shards;
mod shop;
mod streams;

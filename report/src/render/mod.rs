//! Reports, all made from a stored run.

mod capacity;
mod changes;
pub mod console;
pub mod history;
pub mod html;
pub mod junit;
pub mod markdown;
mod overview;
pub mod prometheus;
pub mod seconds;
mod shards;
mod sheet;
pub mod stage_csv;

//! Reports, all made from a stored run.

mod capacity;
pub mod console;
pub mod stage_csv;
mod table;

//! Reports, all made from a stored run.

pub mod console;
mod table;

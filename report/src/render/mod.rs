//! Reports, all made from a stored run. The console, Markdown and HTML lay out one
//! [`View`](crate::view::View); the other formats are for programs.

pub mod console;
pub mod history;
pub mod html;
pub mod junit;
pub mod markdown;
pub mod prometheus;
pub mod seconds;
pub mod stage_csv;
mod terminal;

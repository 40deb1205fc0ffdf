//! The agent suite's constants, load plan and rules. Nothing here does I/O.

pub mod constants;
mod durability;
mod layout;
mod plan;
mod trigger;
mod view;

pub use durability::check_durable;
pub use layout::{Layout, Turn};
pub use plan::{Phases, PlanError};
pub use trigger::check_trigger;
pub use view::{Seen, View};

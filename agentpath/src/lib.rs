//! The agent suite's constants, load plan and rules. Nothing here does I/O.

pub mod constants;
mod durability;
mod plan;
mod view;

pub use durability::check_durable;
pub use plan::{Phases, Plan, PlanError, senders_for};
pub use view::{Seen, View};

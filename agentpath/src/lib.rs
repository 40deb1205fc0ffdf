//! The agent suite's constants, load plan and rules. Nothing here does I/O.

pub mod constants;
mod durability;
mod layout;
mod plan;
mod view;

pub use durability::check_durable;
pub use layout::{Layout, Turn};
use plan::senders_for;
pub use plan::{Phases, Plan, PlanError};
pub use view::{Seen, View};

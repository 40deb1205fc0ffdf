//! An agent adapter without an SDK, and its token verifier.

mod adapter;
mod script;
mod verifier;

pub use adapter::{Adapter, Runs};
pub use script::patch;
pub use verifier::{Rejection, Verifier};

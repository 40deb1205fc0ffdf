//! An agent adapter without an SDK, and its token verifier.

mod adapter;
mod script;
mod verifier;

pub use adapter::{Adapter, Runs};
pub use script::{is_patched_to, patch};

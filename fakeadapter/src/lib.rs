//! An agent adapter without an SDK, and its token verifier.

mod verifier;

pub use verifier::{Rejection, Verifier};

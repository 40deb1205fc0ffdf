//! Who is calling, and what they may do.

mod directory;
mod issuer;
mod proof;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

pub use directory::{Bucket, Directory, Kind, Members, Principal};
pub use issuer::Issuer;
pub use proof::{Presented, Proofs};

/// SHA-256 in base64url: the form of thumbprints, of `ath`, and of stored tokens.
pub fn digest(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(text))
}

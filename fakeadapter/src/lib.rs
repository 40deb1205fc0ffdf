//! An agent adapter without an SDK, and its token verifier.

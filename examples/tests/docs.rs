//! The Rust in the README and the docs must compile. `build.rs` gathers it, and nothing runs it.

#![allow(unused, clippy::all)]

use perfkit::Running;
use perfkit::prelude::*;

include!(concat!(env!("OUT_DIR"), "/docs.rs"));

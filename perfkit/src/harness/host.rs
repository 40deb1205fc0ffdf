//! What a run records about the build that it measured.

use std::process::Command;

use crate::report::store::Build;

pub(super) fn build() -> Build {
    let opt_level = env!("PERFKIT_OPT_LEVEL");
    Build {
        perfkit: env!("CARGO_PKG_VERSION").to_owned(),
        opt_level: opt_level.to_owned(),
        optimised: opt_level != "0",
    }
}

pub(super) fn commit() -> Option<String> {
    let described = Command::new("git")
        .args(["describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"])
        .output()
        .ok()?;
    described.status.success().then(|| String::from_utf8_lossy(&described.stdout).trim().to_owned())
}

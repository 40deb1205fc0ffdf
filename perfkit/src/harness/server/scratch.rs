//! A folder that is removed after the test, even if the test is killed.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::{Result, report};

/// Waits for the pipe to close, and then for the servers that used the folder to be ended.
const GUARD: &str = r#"trap '' HUP INT QUIT TERM; read -r _; sleep 1; rm -rf -- "$1""#;

pub(crate) struct Scratch {
    dir: TempDir,
    guard: Child,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        // /tmp is often in memory, where a database's fsync would cost nothing.
        let parent = std::env::var_os("TMPDIR").map_or_else(|| "/var/tmp".into(), PathBuf::from);
        let dir = tempfile::Builder::new()
            .prefix("perfkit-")
            .tempdir_in(&parent)
            .map_err(report::Error::at(&parent))?;
        let mut guard = Command::new("/bin/sh");
        guard.args(["-c", GUARD, "perfkit-guard"]).arg(dir.path()).process_group(0);
        Ok(Self {
            guard: guard
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
            dir,
        })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.guard.kill().and_then(|()| self.guard.wait());
    }
}

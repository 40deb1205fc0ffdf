//! A child process that cannot outlive the test.
//!
//! The child joins the process group of a small shell, which holds a pipe from this process. When
//! the pipe closes, as it does even after `kill -9`, the shell ends the group, and any process
//! that left the group but still has the tree's mark in its environment.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::log::Log;
use crate::sys::host;
use crate::sys::process::{GUARD_SCRIPT, Member, Tree, restore_descriptor_limit};
use crate::sys::thread::spawn_pinned;
use crate::{Result, lock};

const MARK: &str = "PERFKIT_TREE";
const GRACE: Duration = Duration::from_secs(3);

pub(crate) struct Process {
    pub name: String,
    pub tree: Tree,
    /// The CPUs that it may use, within any container's quota.
    pub cpus: u32,
    signal: Signal,
    log: Log,
    /// The child and its guard, until they are stopped.
    children: Mutex<Option<(Child, Child)>>,
}

impl Process {
    /// Starts the command on at most `cpus` CPUs. `quit` stops it with SIGQUIT in place of SIGTERM.
    pub fn spawn(
        name: &str,
        mut command: Command,
        log: &Path,
        cpus: Option<usize>,
        quit: bool,
    ) -> Result<Self> {
        let (signal, signal_name) =
            if quit { (Signal::QUIT, "QUIT") } else { (Signal::TERM, "TERM") };
        let mark = format!("{:016x}", fastrand::u64(..));
        let mut guard = Command::new("/bin/sh");
        guard.args(["-c", GUARD_SCRIPT, "perfkit-guard", signal_name, &format!("{MARK}={mark}")]);
        let mut guard = guard
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let (output, writer) = io::pipe()?;
        command.env(MARK, mark).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        command.process_group(guard.id() as i32);
        restore_descriptor_limit(&mut command);
        let spawned =
            Log::keep(output, log).and_then(|log| Ok((log, spawn_pinned(&mut command, cpus)?)));
        let (log, (child, cpus)) = spawned.map_err(|cause| {
            let _ = guard.kill().and_then(|()| guard.wait());
            crate::refusal(format_args!(
                "cannot start `{}`: {cause}",
                command.get_program().display()
            ))
        })?;
        let tree = Tree { root: child.id() as i32, group: Some(guard.id() as i32) };
        Ok(Self {
            name: name.to_owned(),
            tree,
            cpus: cpus.min(host::cpus() as u32),
            signal,
            log,
            children: Some((child, guard)).into(),
        })
    }

    fn status(&self) -> Option<ExitStatus> {
        lock(&self.children).as_mut()?.0.try_wait().ok()?
    }

    /// How it died, with the end of its log, if it has ended without being stopped.
    pub fn death(&self) -> Option<String> {
        let status = self.status()?;
        self.log.settle();
        Some(format!("the {} ended with {status}; {}", self.name, self.log.tail()))
    }

    pub fn log_tail(&self) -> String {
        self.log.tail()
    }

    /// Ends the whole tree: gently at first, unless `at_once`.
    pub fn stop(&self, at_once: bool) {
        let Some((mut child, mut guard)) = lock(&self.children).take() else { return };
        let (group, began) = (Pid::from_child(&guard), Instant::now());
        let members = self.tree.members();
        if !at_once {
            let _ = kill_process_group(group, self.signal);
            while matches!(child.try_wait(), Ok(None)) && began.elapsed() < GRACE {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        members.iter().for_each(Member::kill);
        let _ = guard.stdin.take().map(|mut pipe| pipe.write_all(b"stopped\n"));
        let _ = (guard.wait(), child.kill(), child.wait());
        self.log.settle();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop(false);
    }
}

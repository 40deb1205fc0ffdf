//! What a run records about where and how it ran.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;

use procfs::Current;
use procfs::process::Process;

use crate::report::store::{Build, Host};

pub(super) fn host() -> Host {
    let (system, cpus) = (rustix::system::uname(), procfs::CpuInfo::current().ok());
    let machine = system.machine().to_string_lossy();
    Host {
        cpus: std::thread::available_parallelism().map_or(1, usize::from),
        cpu_model: cpus.as_ref().and_then(|cpus| cpus.model_name(0)).unwrap_or(&machine).to_owned(),
        memory: procfs::Meminfo::current().map_or(0, |memory| memory.mem_total),
        os: format!(
            "{} {}",
            system.sysname().to_string_lossy(),
            system.release().to_string_lossy()
        ),
    }
}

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

/// The same for all the test processes of one nextest or `cargo test` invocation, and for no other.
pub(super) fn invocation_key() -> Option<String> {
    let of_cargo = || {
        let parent = Process::new(Process::myself().ok()?.stat().ok()?.ppid).ok()?;
        let cargo = PathBuf::from(std::env::var_os("CARGO")?).canonicalize().ok()?;
        let boot = procfs::sys::kernel::random::boot_id().ok()?;
        (parent.exe().ok()? == cargo).then_some(format!(
            "{boot} {} {}",
            parent.pid,
            parent.stat().ok()?.starttime
        ))
    };
    // Only nextest's own child: a program that a test starts inherits the variable.
    let by_nextest = std::env::args().any(|arg| arg == "--exact");
    let mut hasher = DefaultHasher::new();
    std::env::var("NEXTEST_RUN_ID")
        .ok()
        .filter(|_| by_nextest)
        .or_else(of_cargo)?
        .hash(&mut hasher);
    Some(key(hasher.finish()))
}

pub(super) fn key(number: u64) -> String {
    format!("{:08x}", number >> 32)
}

/// Each connection is a descriptor, and the usual soft limit is 1,024.
pub(super) fn raise_descriptor_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}

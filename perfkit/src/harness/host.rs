//! What a run records about where and how it ran.

use std::process::Command;

use procfs::Current;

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

/// Each connection is a descriptor, and the usual soft limit is 1,024.
pub(super) fn raise_descriptor_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    // Linux doubles a process's table of descriptors as it fills, and each time holds a process
    // with several threads up for 10 to 20 ms. Using a high one now spares the load those stalls.
    let highest = most.unwrap_or(u64::MAX).min(1 << 17).saturating_sub(1);
    let _ = rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), highest as i32);
}

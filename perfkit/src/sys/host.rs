//! The machine's hardware and kernel.

use procfs::Current;

use crate::report::store::Host;

pub(crate) fn describe() -> Host {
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

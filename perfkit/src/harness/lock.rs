//! The host-wide lock, which keeps two perf tests from measuring each other.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use super::settings::Settings;
use super::supervise::signalled;
use crate::report::text::{excerpt, printable};
use crate::report::units::show_duration;
use crate::{Result, refuse, report};

const PATH: &str = "/tmp/perfkit.lock";
const PATIENCE: Duration = Duration::from_secs(30 * 60);

/// Waits for the lock, and says for whom. It is held until the file is closed, or the process ends.
pub(super) fn take(settings: &Settings, test: &str) -> Result<File> {
    if signalled() {
        refuse!("not run, since the run was interrupted");
    }
    let path = settings.lock.as_deref().unwrap_or(Path::new(PATH));
    let file = open(path).map_err(report::Error::at(path))?;
    let (patience, began, mut announced) =
        (settings.lock_wait.unwrap_or(PATIENCE), Instant::now(), String::new());
    // Shards of one run must be on the host at once, and still keep other tests out.
    let try_lock = if settings.shard.is_some() { File::try_lock_shared } else { File::try_lock };
    while let Err(refusal) = try_lock(&file) {
        if let TryLockError::Error(cause) = refusal {
            refuse!("cannot lock {}: {cause}", path.display());
        }
        let holder = printable(&excerpt(&fs::read_to_string(path).unwrap_or_default(), 300));
        if signalled() || began.elapsed() >= patience {
            let waited = show_duration(Duration::from_secs(began.elapsed().as_secs()));
            refuse!("gave up after waiting {waited} for {holder}; end it, or raise PERF_LOCK_WAIT");
        }
        if holder != announced && !holder.is_empty() {
            anstream::eprintln!(
                "{}: waiting up to {} for {holder}",
                printable(test),
                show_duration(patience)
            );
            announced = holder;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    let (pid, folder) = (std::process::id(), std::env::current_dir()?);
    file.set_len(0)?;
    file.write_all_at(format!("{test} (process {pid}, in {})", folder.display()).as_bytes(), 0)?;
    Ok(file)
}

/// Every user of the host shares the file. Linux refuses `O_CREAT` on another user's file in
/// /tmp, and a link that someone left there must not be followed.
fn open(path: &Path) -> std::io::Result<File> {
    if let Ok(made) = File::create_new(path) {
        made.set_permissions(Permissions::from_mode(0o666))?;
    }
    File::options()
        .read(true)
        .write(true)
        .custom_flags(rustix::fs::OFlags::NOFOLLOW.bits() as i32)
        .open(path)
}

//! One run's viewers, and the patches gathered for them in the open coalescing window.

use std::sync::Arc;

use agentwire::{Run, RunUpdated, ServerFrame};
use json_patch::Patch;

use super::Outbox;
use crate::fault::Faults;

struct Viewer {
    outbox: Arc<Outbox>,
    /// The version that it was last sent, or nothing once patches for it were dropped.
    version: Option<u64>,
}

pub struct Watch {
    newest: Run,
    /// Each patch of the window, with the version that it made.
    gathered: Vec<(u64, Patch)>,
    window_is_open: bool,
    viewers: Vec<Viewer>,
}

impl Watch {
    pub fn new(newest: Run) -> Self {
        Self { newest, gathered: Vec::new(), window_is_open: false, viewers: Vec::new() }
    }

    pub fn add(&mut self, outbox: Arc<Outbox>, run: Run) {
        let version = Some(run.version);
        outbox.send(&ServerFrame::RunSnapshot(run));
        self.viewers.retain(|viewer| !Arc::ptr_eq(&viewer.outbox, &outbox));
        self.viewers.push(Viewer { outbox, version });
    }

    /// Forgets viewers that have left, and says whether any remain.
    pub fn is_watched(&mut self) -> bool {
        self.viewers.retain(|viewer| !viewer.outbox.is_closed());
        !self.viewers.is_empty()
    }

    /// Gathers a patch, and says whether it opened a window.
    pub fn change(&mut self, run: Run, ops: Patch) -> bool {
        self.gathered.push((run.version, ops));
        self.newest = run;
        !std::mem::replace(&mut self.window_is_open, true)
    }

    /// Ends the window. It stays open, and `false` is returned, while a viewer is owed a snapshot.
    pub fn flush(&mut self, faults: &Faults) -> bool {
        let gathered = std::mem::take(&mut self.gathered);
        let version = self.newest.version;
        self.viewers.retain(|_| !faults.forgets_viewer());
        for viewer in &mut self.viewers {
            if viewer.outbox.is_full() || faults.overflows() {
                viewer.version = None;
                continue;
            }
            match viewer.version.replace(version) {
                None => viewer.outbox.send(&ServerFrame::RunSnapshot(self.newest.clone())),
                // A viewer that came during the window has some of its patches in its snapshot.
                Some(base_version) if base_version < version => {
                    let unseen = gathered.iter().filter(|(made, _)| *made > base_version);
                    let ops = Patch(unseen.flat_map(|(_, ops)| ops.0.clone()).collect());
                    let run_id = self.newest.run_id.clone();
                    let update = RunUpdated { run_id, base_version, version, ops };
                    faults.deliver_update(&viewer.outbox, update);
                }
                Some(_) => {}
            }
        }
        self.window_is_open = self.viewers.iter().any(|viewer| viewer.version.is_none());
        !self.window_is_open
    }
}

//! A viewer's copy of a run, and the rule by which it takes updates.

use std::ops::RangeInclusive;

use agentwire::{Run, RunUpdated};
use serde_json::Value;

/// What an update meant to a viewer.
#[derive(Debug, PartialEq, Eq)]
pub enum Seen {
    /// It was applied. Each of these versions has now reached the viewer, and is one sample.
    Lifted(RangeInclusive<u64>),
    /// It held nothing new, and was ignored.
    Stale,
    /// It does not start from the viewer's version.
    Gap,
    /// Its operations do not apply to the viewer's content, for this reason.
    Unfit(String),
}

/// A run as one viewer has it.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    version: u64,
    content: Value,
}

impl From<Run> for View {
    fn from(run: Run) -> Self {
        Self { version: run.version, content: run.content }
    }
}

impl View {
    /// The newest version that the viewer has.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Takes an update. Only [`Seen::Lifted`] changes the view.
    pub fn update(&mut self, update: &RunUpdated) -> Seen {
        if update.version <= self.version {
            return Seen::Stale;
        }
        if update.base_version != self.version {
            return Seen::Gap;
        }
        if let Err(error) = json_patch::patch(&mut self.content, &update.ops) {
            return Seen::Unfit(error.to_string());
        }
        self.version = update.version;
        Seen::Lifted(update.base_version + 1..=update.version)
    }

    /// How the view differs from the run as stored, if it does.
    pub fn divergence(&self, stored: &Run) -> Option<String> {
        let (mine, theirs) = (self.version, stored.version);
        if mine != theirs {
            return Some(format!("is at version {mine}, and the stored run at {theirs}"));
        }
        (self.content != stored.content)
            .then(|| format!("has other content than the stored run, at version {mine}"))
    }
}

#[cfg(test)]
mod tests {
    use agentwire::RunState;
    use serde_json::json;

    use super::*;

    fn run(version: u64, content: Value) -> Run {
        Run { run_id: "r".parse().unwrap(), state: RunState::Running, version, content }
    }

    fn update(base_version: u64, version: u64, path: &str) -> RunUpdated {
        let ops = serde_json::from_value(json!([{"op": "add", "path": path, "value": version}]));
        RunUpdated { run_id: "r".parse().unwrap(), base_version, version, ops: ops.unwrap() }
    }

    #[test]
    fn a_jump_is_a_sample_for_every_version_in_it() {
        let mut view = View::from(run(2, json!({})));
        assert_eq!(view.update(&update(2, 5, "/a")), Seen::Lifted(3..=5));
        assert_eq!(view.divergence(&run(5, json!({"a": 5}))), None);
    }

    #[test]
    fn nothing_else_changes_the_view() {
        let mut view = View::from(run(2, json!({})));
        assert_eq!(view.update(&update(1, 2, "/a")), Seen::Stale);
        assert_eq!(view.update(&update(3, 4, "/a")), Seen::Gap);
        assert_eq!(view.update(&update(1, 3, "/a")), Seen::Gap);
        assert!(matches!(view.update(&update(2, 3, "/no/parent")), Seen::Unfit(_)));
        assert_eq!(view, View::from(run(2, json!({}))));
    }

    #[test]
    fn the_right_version_with_the_wrong_content_has_diverged() {
        let view = View::from(run(2, json!({"a": 1})));
        assert!(view.divergence(&run(2, json!({"a": 2}))).unwrap().contains("other content"));
        assert!(view.divergence(&run(3, json!({"a": 1}))).unwrap().contains("stored run at 3"));
    }
}

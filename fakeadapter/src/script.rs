//! What a fake agent says as it works.

use agentpath::constants::NEW_STEP_EVERY;
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation};
use serde_json::json;

/// The patch that applies to `base_version`: a new step, or one more line in the newest step.
///
/// No patch overwrites another's work, so a viewer that took a wrong one differs at the end.
pub fn patch(base_version: u64) -> Patch {
    let (step, line) = (base_version / NEW_STEP_EVERY, base_version % NEW_STEP_EVERY);
    let text = format!("Looked at part {base_version} of the thread.");
    let new_step = json!({"title": format!("Step {}", step + 1), "lines": [text]});
    let (path, value) = match (step, line) {
        (0, 0) => (PointerBuf::from_tokens(["steps"]), json!([new_step])),
        (_, 0) => (PointerBuf::from_tokens(["steps", "-"]), new_step),
        _ => (PointerBuf::from_tokens(["steps", &step.to_string(), "lines", "-"]), json!(text)),
    };
    Patch(vec![PatchOperation::Add(AddOperation { path, value })])
}

/// Whether a run's content holds just what the patches up to this version put there.
pub fn is_patched_to(content: &serde_json::Value, version: u64) -> bool {
    let mut expected = json!({});
    let applies = (0..version).all(|base| json_patch::patch(&mut expected, &patch(base)).is_ok());
    applies && (version == 0 || content["steps"] == expected["steps"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_fourth_patch_adds_a_step_and_each_leaves_a_line() {
        let mut content = json!({});
        (0..9).for_each(|base| json_patch::patch(&mut content, &patch(base)).unwrap());
        let steps = content["steps"].as_array().unwrap().iter();
        let lines: Vec<_> = steps.map(|step| step["lines"].as_array().unwrap().len()).collect();
        assert_eq!(lines, [4, 4, 1]);
        assert!(is_patched_to(&content, 9) && !is_patched_to(&content, 10));
    }
}

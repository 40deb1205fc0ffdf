//! Whether the answer to a mention says that its agent will run.

use agentwire::{Posted, TriggerState};

/// Says what the answer lacks, if anything. A run that it does not name could not be looked for in
/// the database, and so would never be missed there.
pub fn check_trigger(posted: &Posted) -> Result<(), String> {
    match (posted.trigger_state, &posted.run_id) {
        (TriggerState::Received, Some(_)) => Ok(()),
        (TriggerState::Received, None) => Err("has a received trigger, but no run_id".to_owned()),
        (state, _) => Err(format!("has a trigger in the state {state:?}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(state: &str, run: Option<&str>) -> Result<(), String> {
        let posted = json!({
            "message_id": "m", "thread_id": "m", "event_seq": 1, "trigger_state": state, "run_id": run
        });
        check_trigger(&serde_json::from_value(posted).unwrap())
    }

    #[test]
    fn a_trigger_must_be_received_and_name_its_run() {
        assert_eq!(check("received", Some("r")), Ok(()));
        assert!(check("received", None).unwrap_err().contains("no run_id"));
        assert!(check("rejected", Some("r")).unwrap_err().contains("Rejected"));
    }
}

//! Listing runs, naming them, and baselines.

use std::fs;

use perfkit_report::compare::{Outcome, Tolerance};
use perfkit_report::render::history;
use perfkit_report::store::{Header, History, JOURNAL};
use tempfile::TempDir;

use crate::records::*;
use crate::scenes::{header, store, varied};

fn empty() -> (TempDir, History) {
    let dir = tempfile::tempdir().unwrap();
    let (runs, baselines) = (dir.path().join("runs"), dir.path().join("baselines"));
    (dir, History { runs, baselines, by_path: true })
}

fn add(history: &History, header: Header, profile: &str, ms: u64) {
    let mut plan = plan(profile, &["p99<50ms"]);
    plan.requests = vec![format!("GET http://127.0.0.1:{}/a", 40_000 + ms)];
    let entries = entries(&plan, |_, _| Fate::Ok(ms * MS));
    store(&history.runs.join(format!("in-{}", header.id)), header, &entries);
}

const STEADY: &str = "100/s for 3s";

#[test]
fn runs_are_listed_newest_first_past_those_that_cannot_be_read() {
    let (_dir, history) = empty();
    (0..6).for_each(|minute| add(&history, header(minute), STEADY, 12 * minute as u64 + 1));
    let file = |run, name| history.runs.join(format!("in-run-{run}")).join(name);
    fs::write(file(1, "run.json"), "{\"format\": 1, \"verd").unwrap();
    for name in ["run.json", "header.json"] {
        let text = fs::read_to_string(file(2, name)).unwrap();
        fs::write(file(2, name), text.replace("\"format\": 1", "\"format\": 2")).unwrap();
        fs::write(file(3, name), &text[..40]).unwrap();
    }
    let listing = history.list("", 3);
    insta::assert_snapshot!(anstream::adapter::strip_str(&history::listing(&listing)));
    assert!(listing.unreadable[0].contains("is in format 2"), "{listing:?}");
    assert!(listing.unreadable[1].contains("header.json is damaged"), "{listing:?}");
    let count = |filter| history.list(filter, 9).runs.len();
    assert_eq!((count("CASE"), count("run-4"), count("other")), (4, 1, 0));
}

#[test]
fn a_run_is_named_by_id_folder_or_latest() {
    let (_dir, history) = empty();
    (0..2).for_each(|minute| add(&history, header(minute), STEADY, 10));
    let id = |history: &History, name: &str| history.folder(name).map(|f| f.header().id.clone());
    let path = history.runs.join("in-run-0");
    for name in ["run-0", "in-run-0", path.to_str().unwrap()] {
        assert_eq!(id(&history, name).unwrap(), "run-0");
    }
    assert_eq!(id(&history, "latest").unwrap(), "run-1");
    assert!(id(&history, "lates").unwrap_err().to_string().contains("did you mean `latest`"));
    let by_name = History { by_path: false, ..history };
    for name in [path.to_str().unwrap(), "../runs/in-run-0"] {
        assert!(by_name.snapshots(&[name]).is_err());
    }
}

#[test]
fn the_default_is_the_last_complete_fault_free_run_with_the_same_plan() {
    let (_dir, history) = empty();
    let compare = || history.compare(&[], &[], Tolerance::default());
    add(&history, header(9), STEADY, 20);
    assert!(compare().unwrap_err().to_string().contains("there is no baseline"));
    add(&history, header(0), STEADY, 20);
    add(&history, header(1), STEADY, 10);
    add(&history, header(2), "50/s for 3s", 20);
    add(&history, Header { fault: Some("slow:10ms".into()), ..header(3) }, STEADY, 20);
    add(&history, header(4), STEADY, 20);
    let killed = history.runs.join("in-run-4/case").join(JOURNAL);
    let text = fs::read(&killed).unwrap();
    fs::write(&killed, &text[..text.len() - 9]).unwrap();
    let comparison = compare().unwrap();
    assert_eq!((&*comparison.before[0].id, comparison.outcome), ("run-1", Outcome::Regressed));
}

#[test]
fn a_baseline_is_small_outlives_its_run_and_compares_as_it_did() {
    let (_dir, history) = empty();
    let plan = plan("1000/s for 60s", &["p99<1s"]);
    for (minute, median) in [(0, 20.0), (1, 26.0)] {
        let entries = varied(&plan, minute as u64, median, 0.05);
        store(&history.runs.join(minute.to_string()), header(minute), &entries);
    }
    let against = |name: &str| {
        serde_json::to_value(history.compare(&[name.into()], &[], Tolerance::default()).unwrap())
            .unwrap()
    };
    let direct = against("run-0");
    let file = history.save_baseline("v1.0", &history.snapshots(&["run-0"]).unwrap()).unwrap();
    fs::remove_dir_all(history.runs.join("0")).unwrap();
    assert!(file.metadata().unwrap().len() < 40 << 10, "{:?}", file.metadata());
    assert_eq!((against("v1.0"), &direct["outcome"]), (direct.clone(), &"regressed".into()));
    fs::write(&file, "{\"format\":2,\"runs\":0}").unwrap();
    assert!(history.snapshots(&["v1.0"]).unwrap_err().to_string().contains("format 2"));
}

#[test]
fn a_baseline_needs_a_plain_name_and_a_sound_run() {
    let (_dir, history) = empty();
    add(&history, Header { fault: Some("slow:10ms".into()), ..header(0) }, STEADY, 20);
    let runs = history.snapshots(&["latest"]).unwrap();
    let refusal = |name| history.save_baseline(name, &runs).unwrap_err().to_string();
    assert!(refusal("main").contains("the fault `slow:10ms`"));
    for name in ["../main", "", "latest", "a,b"] {
        assert!(refusal(name).contains("cannot name a baseline"));
    }
    assert!(!history.baselines.exists());
}

#[test]
fn long_profiles_that_differ_only_at_their_end_are_not_the_same_plan() {
    let (_dir, history) = empty();
    for (minute, last) in [(0, "5/s"), (1, "9/s")] {
        let profile = format!("{}{last} for 1s", "5/s for 1s, ".repeat(7));
        let entries = entries(&plan(&profile, &[]), |_, _| Fate::Ok(MS));
        store(&history.runs.join(minute.to_string()), header(minute), &entries);
    }
    let refusal = history.compare(&[], &[], Tolerance::default()).unwrap_err();
    assert!(refusal.to_string().contains("no baseline"), "{refusal}");
}

use std::fs;
use std::path::Path;

use perfkit_report::judge::Verdict;
use perfkit_report::milestone::{DURABLE, SERVER_CPUS, SignOff};
use perfkit_report::record::*;
use perfkit_report::render::console;
use perfkit_report::store::{Header, Host, JOURNAL, Run, RunFolder};
use perfkit_report::targets::Targets;
use perfkit_report::units::Quantity;

use crate::records::*;

const TARGETS: &str = r#"
[reference]
cpus = 2
memory = "4GiB"

[[target]]
name = "case"
milestone = "speed"
metric = "p99"
limit = "< 50ms"

[[target]]
name = "idle"
test = "case"
milestone = "speed"
limit = "<= 256 MiB"

[[target]]
name = "never_run"
milestone = "later"
limit = ">= 5000"
"#;

fn targets(text: &str) -> perfkit_report::Result<Targets> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("targets.toml"), text).unwrap();
    Targets::read(&folder.path().join("targets.toml"))
}

fn header(key: &str) -> Header {
    let host = Host { cpus: 8, cpu_model: "CPU".into(), memory: 16 << 30, os: "Linux".into() };
    Header {
        format: FORMAT,
        key: key.into(),
        host,
        targets: targets(TARGETS).ok(),
        ..Header::default()
    }
}

fn green() -> Vec<Entry> {
    let mut entries = entries(&plan("100/s for 2s", &[]), |_, _| Fate::Ok(10 * MS));
    if let Entry::Start(start) = &mut entries[0] {
        start.targets = targets(TARGETS).unwrap().targets[..2].to_vec();
    }
    let idle = Measure {
        name: "idle".into(),
        quantity: Quantity::bytes(64 << 20),
        samples: 5,
        at_least: false,
    };
    let facts = [(DURABLE, "true"), (SERVER_CPUS, "2")]
        .map(|(name, value)| Entry::Fact(name.into(), value.into()));
    entries.splice(1..1, facts.into_iter().chain([Entry::Measure(idle)]));
    entries
}

fn store(path: &Path) -> RunFolder {
    crate::scenes::store(path, header("one"), &green())
}

#[test]
fn run_json_has_the_fields_that_scripts_rely_on() {
    let dir = tempfile::tempdir().unwrap();
    let run = store(dir.path()).rebuild().unwrap();
    let text = fs::read_to_string(dir.path().join("run.json")).unwrap();
    let json: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert_eq!(
        (&json["format"], &json["verdict"], &json["interrupted"]),
        (&1.into(), &"pass".into(), &false.into())
    );
    let all = &json["tests"][0]["series"]["all"];
    for (field, value) in [
        ("scheduled", 200.0),
        ("ok", 200.0),
        ("failed", 0.0),
        ("throttled", 0.0),
        ("missed", 0.0),
        ("samples", 200.0),
        ("mean_ms", 10.0),
        ("p50_ms", 10.0),
        ("p95_ms", 10.0),
        ("p99_ms", 10.0),
        ("max_ms", 10.0),
    ] {
        assert_eq!(all[field].as_f64(), Some(value), "{field}");
    }
    assert_eq!(run.result, serde_json::from_str(&text).unwrap());
}

#[test]
fn a_target_with_no_result_in_this_run_is_missing() {
    let run = Run::judge(header(""), [Journal::Memory(green())]).unwrap();
    insta::assert_snapshot!(anstream::adapter::strip_str(&console::required(&run.result)));
    assert!(!SignOff::of(&run.result, "later").unwrap().is_met());
}

#[test]
fn a_folder_with_another_run_or_other_files_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    store(&dir.path().join("run"));
    let create = |path: &Path, key| RunFolder::create(path, header(key)).map_err(|e| e.to_string());
    assert!(create(&dir.path().join("run"), "one").is_ok());
    assert!(create(&dir.path().join("run"), "two").unwrap_err().contains("another run"));
    assert!(create(dir.path(), "one").unwrap_err().contains("other files"));
}

#[test]
fn a_journal_cut_off_in_a_line_is_read_up_to_there() {
    let dir = tempfile::tempdir().unwrap();
    let folder = store(dir.path());
    let journal = dir.path().join("case").join(JOURNAL);
    let text = fs::read(&journal).unwrap();
    fs::write(&journal, &text[..text.len() - 10]).unwrap();
    let result = folder.load().unwrap().result;
    assert_eq!((result.verdict, result.tests[0].series[ALL].ok), (Verdict::Invalid, 200));
}

#[test]
fn a_milestone_demands_a_full_faultless_durable_run_on_the_reference_host() {
    let unmet = |header: Header, fact: Option<(&str, &str)>| {
        let mut entries = green();
        entries.extend(fact.map(|(name, value)| Entry::Fact(name.into(), value.into())));
        let run = Run::judge(header, [Journal::Memory(entries)]).unwrap();
        let conditions = SignOff::of(&run.result, "speed").unwrap().conditions;
        conditions.iter().position(|condition| !condition.holds)
    };
    assert_eq!(unmet(header(""), None), None);
    assert_eq!(unmet(Header { quick: true, ..header("") }, None), Some(1));
    assert_eq!(unmet(Header { fault: Some("slow:1ms".into()), ..header("") }, None), Some(2));
    assert_eq!(unmet(header(""), Some((DURABLE, "false"))), Some(3));
    assert_eq!(unmet(header(""), Some((SERVER_CPUS, "8"))), Some(4));
}

#[test]
fn a_bad_targets_file_is_refused_with_its_place() {
    let cases = [
        ("limit = \"< 50ms\"", "limt = \"< 50ms\"", "targets.toml:10:1: unknown field `limt`"),
        ("limit = \"< 50ms\"", "limt = \"< 50ms\"", "did you mean `limit`"),
        ("< 50ms", "50ms", "target `case`: the limit `50ms` must start with"),
        ("never_run", "idle", "listed twice"),
        ("4GiB", "4", "such as \"4GiB\""),
    ];
    for (right, wrong, why) in cases {
        let error = targets(&TARGETS.replace(right, wrong)).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
    assert_eq!(targets(&format!("\u{feff}{}", TARGETS.replace('\n', "\r\n"))), targets(TARGETS));
}

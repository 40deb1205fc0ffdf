//! `perfkit capacity`, stages and jobs.

use crate::rig::Rig;

#[test]
fn a_search_prints_its_maximum_first_and_stays_within_it() {
    let (rig, pid) = (Rig::new(), std::process::id());
    let flags = format!("--threshold p90<2s --max-rate 80/s --probe 1s --pid {pid}");
    let line = format!("capacity http://SHOP/three {flags} --out run");
    let output = rig.command(&line).output().unwrap();
    let test = &rig.run("run")["tests"][0];
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.lines().next().unwrap().contains("never above 80/s"), "{said}");
    assert_eq!((output.status.code(), test["knee"]["rate"].as_f64()), (Some(0), Some(80.0)));
    assert!(test["knee"]["at_least"] == true && test["resources"]["server"].is_object());
}

#[test]
fn stages_that_all_fail_exit_1() {
    let rig = Rig::new();
    let flags = "--stages 2,4 --duration 1s --server-metrics http://SHOP/metrics";
    let line = format!("run http://SHOP/sluggish --threshold mean<50ms {flags} --out run");
    let output = rig.command(&line).output().unwrap();
    let test = &rig.run("run")["tests"][0];
    assert_eq!((output.status.code(), &test["reasons"][0]["code"]), (Some(1), &"no-knee".into()));
    assert_eq!(test["resources"]["server"]["peak_memory"], 4096);
}

#[test]
fn a_scenario_runs_a_job_in_stages() {
    let scenario = r#"
        load = { stages = "5/s, 10/s", duration = "1s" }
        server = { fail-on-flags = true }
        request = [{ url = "/jobs", method = "POST" }]
        [job]
        id = "header:x-job"
        poll = { url = "/jobs/{{var.job}}" }
        state = "/state"
        done = "ready"
        every = "20ms"
        fetch = { url = "/three" }
        results = "/items"
    "#;
    let rig = Rig::new();
    rig.write("s.toml", scenario);
    let output = rig.command("run s.toml --url http://SHOP --out run").output().unwrap();
    let test = &rig.run("run")["tests"][0];
    assert_eq!(output.status.code(), Some(0), "{output:?}");
    assert_eq!(test["series"]["all"]["ok"], 15);
    assert_eq!(test["stages"][1]["series"]["job"]["results"]["mean"], 3.0);
    assert_eq!(test["gates"].as_array().unwrap().len(), 6);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (command, flags, words) in [
        ("capacity", "--rate 5/s", "takes no --rate"),
        ("capacity", "--start-rate 9/s --max-rate 5/s", "cannot start at 9/s"),
        ("capacity", "--max-rate 99/s --threshold knee>=100/s", "can never pass"),
        ("capacity", "--pid 4000000000", "no process"),
        ("run", "--server-metrics http://SHOP/three", "cannot read the server's metrics"),
        ("run", "--stages 5/s,x", "list rates or users"),
        ("run", "--cooldown 5s", "needs `stages`"),
        ("run", "--results items", "not a JSON pointer"),
    ] {
        Rig::new().expect(&format!("{command} http://SHOP {flags} --out run"), 2, words);
    }
}

//! Whose CPU, memory and limits a run reports.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use axum::Router;
use axum::routing::get;
use perfkit::prelude::*;
use perfkit::report::judge::Footprint;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::rig::{Ran, run, serve, sleep_ms};

const MIB: u64 = 1 << 20;

/// Watches an endpoint whose page is made from the seconds since it started.
fn watched(page: fn(f64) -> String) -> Ran {
    let began = Instant::now();
    let server =
        serve(Router::new().route("/", get(async move || page(began.elapsed().as_secs_f64()))));
    run(async move |t| {
        t.watch_metrics(server.get("/")).await?;
        sleep_ms(5500).await;
        Ok(())
    })
}

#[track_caller]
fn assert_used(ran: &Ran, name: &str, percent: f64, memory: u64) {
    assert_eq!(Vec::from_iter(ran.result.resources.keys()), ["generator", name]);
    let Footprint { cpu_percent, peak_memory } = ran.result.resources[name];
    let is_near = (percent / 1.5..percent * 1.5).contains(&cpu_percent.unwrap());
    assert!(is_near && peak_memory == memory, "{cpu_percent:?} and {peak_memory}");
}

#[test]
fn a_node_exporter_gives_its_hosts_figures() {
    let ran = watched(|seconds| {
        let modes = [("user", 0.5), ("system", 0.25), ("idle", 2.0), ("iowait", 1.0)];
        let lines = (0..2).flat_map(|cpu| {
            modes.map(|(mode, share)| {
                format!(
                    "node_cpu_seconds_total{{cpu=\"{cpu}\",mode=\"{mode}\"}} {}\n",
                    900.0 + seconds * share
                )
            })
        });
        String::from_iter(lines)
            + "node_memory_MemTotal_bytes 8e+09\nnode_memory_MemAvailable_bytes 5e+09\n\
               process_cpu_seconds_total 0.1\nprocess_resident_memory_bytes 4096\n"
    });
    assert_used(&ran, "server host", 150.0, 3_000_000_000);
}

#[test]
fn workers_behind_one_port_give_one_workers_figures() {
    static SCRAPES: AtomicU32 = AtomicU32::new(0);
    let ran = watched(|seconds| {
        let cpu = 250.0 * f64::from(SCRAPES.fetch_add(1, Relaxed) % 2) + seconds / 2.0;
        format!("process_cpu_seconds_total {cpu}\nprocess_resident_memory_bytes 4096\n")
    });
    assert_used(&ran, "server worker", 50.0, 4096);
    assert!(ran.result.notes.iter().any(|note| note.contains("Several workers")));
}

/// Starts a server by way of a shell script, and gives what the script wrote to `$READY`.
async fn start_script(t: &Test, script: &str) -> Result<(perfkit::Running, String)> {
    let ready = t.dir().join("ready");
    let server = Server::new("/bin/sh").args(["-c", &format!("{script}\nexec \"$SERVE\" {SERVE}")]);
    let program = std::env::current_exe()?.display().to_string();
    let server = server.env("SERVE", &program).env("READY", ready.display().to_string());
    let running = t.start(server.env("SUBJECT_PORT", "{port}")).await?;
    Ok((running, std::fs::read_to_string(ready)?))
}

const SERVE: &str = "--ignored --exact capacity::subject";

#[test]
fn memory_that_forked_workers_share_counts_once() {
    let script = r#"loaded=$(head -c 50000000 /dev/zero | tr '\0' x)
        for worker in 1 2 3 4; do (sleep 60; :) & done
        grep VmRSS /proc/$!/status | tr -cd 0-9 > "$READY""#;
    let ran = run(async |t| {
        let (server, worker_kib) = start_script(t, script).await?;
        let (memory, worker) = (server.memory()?, worker_kib.parse::<u64>()? << 10);
        ensure!(
            worker > 45 * MIB && (45 * MIB..worker * 5 / 2).contains(&memory),
            "{memory} and {worker}"
        );
        t.measure("memory", perfkit::Quantity::bytes(memory), 1);
        Ok(())
    });
    ran.assert_passed();
}

/// A limit is the whole process's, so a test of one runs again in a process of its own, after this
/// shell command. Says whether this is that process.
fn is_alone_after(command: &str) -> bool {
    if std::env::var_os("ALONE").is_some() {
        return true;
    }
    let mut again = Command::new("/bin/sh");
    again.args(["-c", &format!(r#"{command} && exec "$0" --exact "$1""#)]).env("ALONE", "1");
    again.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    let said = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(said.contains("1 passed"), "{said}");
    false
}

#[test]
fn a_started_server_has_the_users_own_descriptor_limit() {
    if !is_alone_after("ulimit -Sn 300") {
        return;
    }
    let ran = run(async |t| {
        let (_, limit) = start_script(t, r#"ulimit -Sn > "$READY""#).await?;
        let own = getrlimit(Resource::Nofile).current;
        ensure!(limit.trim() == "300" && own != Some(300), "{limit} and {own:?}");
        t.measure("limit", perfkit::Quantity::count(300), 1);
        Ok(())
    });
    ran.assert_passed();
}

#[test]
fn nothing_is_lost_when_the_disk_is_full_past_the_end_of_a_load() {
    // With this signal ignored, a write beyond the limit on file sizes fails as on a full disk.
    if !is_alone_after("trap '' XFSZ") {
        return;
    }
    let ran = run(async |t| {
        let (journal, usual) = (t.dir().join("record.jsonl"), getrlimit(Resource::Fsize));
        let full_at = journal.metadata()?.len() + 300;
        setrlimit(Resource::Fsize, Rlimit { current: Some(full_at), ..usual })?;
        let make_room = async {
            sleep_ms(3000).await;
            let size = journal.metadata()?.len();
            setrlimit(Resource::Fsize, usual)?;
            ensure!(size == full_at, "the disk was never full");
            Ok(())
        };
        let load = t.load(Profile::constant("50/s").window("2s"));
        let (found, ()) = tokio::try_join!(load.measure(async |_: &mut User| Ok(())), make_room)?;
        ensure!(found.series["all"].ok == 100);
        Ok(())
    });
    assert_eq!((ran.codes(), ran.outcomes("all")), (vec![], [100, 0, 0, 0]));
}

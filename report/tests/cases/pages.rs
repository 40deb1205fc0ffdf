//! The HTML reports, in a real browser: `chromium` on the PATH. The pages stay in `target/tmp/pages`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use perfkit_report::profile::Profile;
use perfkit_report::record::*;
use perfkit_report::render::html;
use perfkit_report::store::{Header, Run};
use perfkit_report::targets::{Target, Targets};

use crate::capacity::staged;
use crate::comparing::pair;
use crate::records::*;
use crate::scenes::*;

/// The page's `<main>` once its script has run, and what it wrote to the console.
fn browse(name: &str, page: &str) -> (String, Vec<String>) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pages");
    fs::create_dir_all(&folder).unwrap();
    let file = folder.join(format!("{name}.html"));
    fs::write(&file, page).unwrap();
    let profile = tempfile::tempdir().unwrap();
    let root = profile.path().metadata().unwrap().uid() == 0;
    let output = Command::new("chromium")
        .args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"])
        .args(["--disable-component-update", "--disable-sync", "--disable-quic"])
        .args(["--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr", "--dump-dom"])
        .args(root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(file)
        .output()
        .expect("these tests need `chromium` on the PATH");
    let (dom, log) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let main = dom.split_once("<main>").and_then(|(_, rest)| rest.split_once("</main>"));
    let console = log.lines().filter(|line| line.contains(":CONSOLE"));
    (main.unwrap_or_else(|| panic!("{log}")).0.to_owned(), console.map(str::to_owned).collect())
}

/// The page's policy forbids every request, and each attempt is a console error.
#[track_caller]
fn assert_shows(name: &str, page: &str, texts: &[&str]) -> String {
    let (main, console) = browse(name, page);
    assert_eq!(console, [""; 0]);
    let charts = main.matches("<figure").count();
    assert!(charts > 0 && main.matches("<canvas").count() == charts);
    texts.iter().for_each(|text| assert!(main.contains(text), "no `{text}` in the {name} page"));
    main
}

pub fn warmed(rules: &[&str]) -> Plan {
    let shape = Profile::constant("200/s").warmup("5s").window("30s").shape().unwrap();
    Plan { shape, requests: vec!["GET http://localhost/a".into()], ..plan("1/s", rules) }
}

pub fn passing() -> Vec<Entry> {
    let mut entries = varied(&warmed(&["p99<60ms", "error-rate<1%"]), 1, 18.0, 0.08);
    entries.insert(2, Entry::Gate { code: "lost".into(), holds: "every delivery comes".into() });
    watched(entries, 35, |second| 0.3 + 0.02 * (second % 3) as f64)
}

pub fn failing() -> Vec<Entry> {
    let mut time = times(2, 18.0, 0.08);
    let mut entries =
        entries(&warmed(&["p50<40ms", "p99<150ms"]), |n, due| match due / (1000 * MS) {
            22..26 if n % 9 == 0 => Fate::Failed(Class::Status, 3 * MS),
            22..26 if n % 40 == 1 => Fate::Failed(Class::Timeout, 2000 * MS),
            20..27 => Fate::Ok(time(due) * 12),
            _ => Fate::Ok(time(due)),
        });
    let (series, code, due) = ("GET /a".into(), "status".into(), Duration::from_secs(22));
    let message = "503: the connection pool is empty".into();
    entries.insert(2, Entry::Failure(SampleFailure { load: 0, series, code, due, message }));
    watched(entries, 35, |second| if (20..28).contains(&second) { 0.99 } else { 0.3 })
}

#[test]
fn the_browser_reports_a_request_and_an_error() {
    let page = html::run(&run(0, passing()));
    let spoilt = page.replace("<main>", "<main><img src=a.png><script>missing()</script>");
    let (_, console) = browse("spoilt", &spoilt);
    assert!(console.iter().any(|line| line.contains("a.png")), "{console:?}");
    assert!(console.iter().any(|line| line.contains("missing")), "{console:?}");
}

#[test]
fn a_passing_page_gives_the_headroom() {
    let texts = ["<h1>Passed", "The least headroom is", "95% interval", "every delivery comes"];
    assert_shows("passing", &html::run(&run(0, passing())), &texts);
}

#[test]
fn a_failing_page_says_why() {
    let texts = ["<h1>Failed", "outside the limit", "the connection pool is empty", "given up"];
    assert_shows("failing", &html::run(&run(0, failing())), &texts);
}

/// A run of two tests, with a third required target that has no result.
pub fn suite() -> Run {
    let target = |name: &str, rule: &str| {
        let rule: perfkit_report::rule::Rule = rule.parse().unwrap();
        let (name, milestone) = (name.to_owned(), "speed".into());
        Target { test: name.clone(), name, milestone, limit: rule.limit, rule: Some(rule) }
    };
    let targets =
        [("checkout_p99", "p99<150ms"), ("search_p95", "p95<30ms"), ("login_p99", "p99<1s")];
    let targets = targets.map(|(name, rule)| target(name, rule)).to_vec();
    let journals = targets[..2].iter().map(|target| {
        let (mut entries, targets) = (passing(), vec![target.clone()]);
        entries[0] = Entry::Start(Start { name: target.name.clone(), targets, ..Start::default() });
        Journal::Memory(entries)
    });
    let header = Header {
        targets: Some(Targets { reference: None, targets: targets.clone() }),
        ..header(0)
    };
    Run::judge(header, journals).unwrap()
}

#[test]
fn a_suites_page_is_not_green_while_a_target_is_missing() {
    let page = html::run(&suite());
    assert_shows("suite", &page, &["banner invalid", "1 of 3 required targets did not run"]);
}

pub fn stepped() -> Vec<Entry> {
    let plan = staged("steps 100/s by 100/s every 5s count 6", "1s", &["p99<150ms"]);
    let mut time = times(3, 1.0, 0.05);
    let slowness = [10, 11, 14, 30, 160, 700];
    let entries =
        entries(&plan, |_, due| Fate::Ok(time(due) * slowness[(due / (6000 * MS)) as usize]));
    watched(entries, 35, |second| (0.2 * (second / 6 + 1) as f64).min(1.0))
}

#[test]
fn a_capacity_page_marks_the_knee() {
    let texts = ["The knee is 400/s", "pass: the knee", "Latency by rate offered", "degraded"];
    assert_shows("capacity", &html::run(&run(0, stepped())), &texts);
}

#[test]
fn a_comparison_lays_the_distributions_over_each_other() {
    let plan = warmed(&["p99<40ms"]);
    let comparison = pair(varied(&plan, 1, 18.0, 0.03), varied(&plan, 2, 23.0, 0.03));
    assert_shows(
        "comparison",
        &html::comparison(&comparison),
        &["<h1>Regressed", ">before<", ">after<"],
    );
}

#[test]
fn text_from_users_and_servers_stays_text() {
    let pages = [html::run(&run(0, hostile())), html::comparison(&pair(hostile(), hostile()))];
    for (name, page) in ["hostile", "hostile-comparison"].iter().zip(pages) {
        let main = assert_shows(name, &page, &["&lt;img src=x onerror=alert(1)&gt;"]);
        assert!(!page.contains("<img") && !main.contains('\x1b'));
    }
}

#[test]
fn the_page_of_a_day_is_small() {
    let entries = watched(varied(&plan("1/s for 24h", &["p99<1s"]), 1, 20.0, 0.1), 86_400, |_| 0.3);
    let run = run(0, entries);
    let readings = &run.tests[0].record.resources["server"].readings;
    assert!(readings.windows(2).all(|pair| (pair[1].at - pair[0].at).as_secs() <= 64));
    let page = html::run(&run);
    assert!(page.len() < 3 << 20, "{} bytes", page.len());
    assert_shows("day", &page, &["A point spans 64 s"]);
}

#[test]
fn several_requests_have_a_line_each() {
    let mut entries = passing();
    for entry in &mut entries {
        let Entry::Tick(tick) = entry else { continue };
        tick.cells.push(Cell { series: "GET /b".into(), ..tick.cells[0].clone() });
    }
    assert_shows(
        "requests",
        &html::run(&run(0, entries)),
        &["p95 by request", "\"u-label\">GET /b"],
    );
}

#[test]
fn a_drag_zooms_every_chart_over_time_and_a_double_click_goes_back() {
    // Reads the time at the left edge of the last chart, after each gesture on the first.
    let script = r#"<script type="module">
        const plots = [...document.querySelectorAll(".together .uplot")];
        const mouse = async (plot, type, share) => {
            const over = plot.querySelector(".u-over"), box = over.getBoundingClientRect();
            const place = { clientX: box.left + box.width * share, clientY: box.top + 9, movementX: 9 };
            over.dispatchEvent(new MouseEvent(type, { bubbles: true, ...place }));
            await null;
        };
        const edge = async () => {
            await mouse(plots.at(-1), "mousemove", 0.005);
            return plots.at(-1).closest("figure").querySelector(".u-value").textContent;
        };
        await null;
        for (const [type, share] of [["mousemove", 0.4], ["mousedown", 0.4], ["mousemove", 0.8], ["mouseup", 0.8]]) {
            await mouse(plots[0], type, share);
        }
        const zoomed = await edge();
        await mouse(plots[0], "dblclick", 0.5);
        document.querySelector("main").append(`zoomed to ${zoomed}, back to ${await edge()}`);
    </script></body>"#;
    let page = html::run(&run(0, passing())).replace("</body>", script);
    assert_shows("zoom", &page, &["zoomed to 14 s, back to 0 s"]);
}

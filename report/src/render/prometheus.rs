//! Running totals of a journal, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use crate::record::{Cell, Entry, Kind, Plan};
use crate::text::printable;

/// The upper bounds of the latency buckets, in seconds.
const BOUNDS: [f64; 18] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
    5.0, 10.0, 30.0, 60.0,
];

/// A metric's name after `perfkit_`, its type and its help.
type Family = (&'static str, &'static str, &'static str);
const ARRIVALS: Family = ("arrivals_total", "counter", "Arrivals that are settled, by outcome.");
const ANSWERS: Family = ("responses_total", "counter", "Answers by HTTP status.");
const LATENCY: Family =
    ("latency_seconds", "histogram", "From the due time. Arrivals that were given up are in +Inf.");
const RATE: Family = ("planned_rate", "gauge", "Arrivals a second that the profile asks for.");
const USERS: Family = ("planned_users", "gauge", "Users that the profile asks for.");
const FINDINGS: Family = ("findings_total", "counter", "Findings by code, such as lost.");
const CPU: Family = ("process_cpu_seconds_total", "counter", "CPU time of a process tree.");
const MEMORY: Family = ("process_memory_bytes", "gauge", "Resident memory of a process tree.");

/// One test's live metrics. Its [`Display`](fmt::Display) is the page that Prometheus scrapes.
#[derive(Debug)]
pub struct Metrics {
    run: String,
    test: String,
    plans: Vec<Plan>,
    /// By family and labels, the value; for the histogram its buckets, count and sum.
    values: BTreeMap<Family, BTreeMap<String, Vec<f64>>>,
}

fn label(name: &str, value: impl ToString) -> String {
    let value = printable(&value.to_string()).replace('\\', r"\\");
    format!(",{name}=\"{}\"", value.replace('"', "\\\"").replace('\n', r"\n"))
}

impl Metrics {
    /// No totals yet, for a test of the run with this id.
    pub fn new(run: &str) -> Self {
        let (test, plans, values) = Default::default();
        Self { run: run.to_owned(), test, plans, values }
    }

    fn value(&mut self, family: Family, labels: String) -> &mut f64 {
        &mut self.values.entry(family).or_default().entry(labels).or_insert(vec![0.0])[0]
    }

    /// Counts the journal's next entry. The warm-up counts too.
    pub fn see(&mut self, entry: &Entry) {
        match entry {
            Entry::Start(start) => self.test.clone_from(&start.name),
            Entry::Load { plan, .. } => {
                self.plans.push(Plan::clone(plan));
                self.plan(self.plans.len() - 1, Some(std::time::Duration::ZERO));
            }
            Entry::Tick(tick) => {
                tick.cells.iter().for_each(|cell| self.count(cell));
                self.plan(tick.load, Some(tick.at));
            }
            Entry::LoadEnd(end) => self.plan(end.load, None),
            Entry::Finding(finding) => {
                *self.value(FINDINGS, label("code", &finding.code)) += finding.count as f64;
            }
            Entry::Usage(usage) => {
                *self.value(CPU, label("process", &usage.of)) = usage.cpu.as_secs_f64();
                *self.value(MEMORY, label("process", &usage.of)) = usage.memory as f64;
            }
            _ => {}
        }
    }

    fn plan(&mut self, load: usize, at: Option<std::time::Duration>) {
        let Some(Plan { shape, share, .. }) = self.plans.get(load) else { return };
        let level = at.map_or(0.0, |at| shape.level_at(at));
        let (family, level) =
            if shape.is_closed() { (USERS, level) } else { (RATE, level * share.fraction()) };
        *self.value(family, label("load", load)) = level;
    }

    fn count(&mut self, Cell { series, kind, tally, .. }: &Cell) {
        let labels = label("request", series) + &label("kind", format!("{kind:?}").to_lowercase());
        let outcomes = [
            ("ok", tally.ok),
            ("failed", tally.failed()),
            ("throttled", tally.throttled),
            ("missed", tally.missed),
        ];
        for (outcome, count) in outcomes {
            *self.value(ARRIVALS, labels.clone() + &label("outcome", outcome)) += count as f64;
        }
        for (status, count) in &tally.statuses {
            *self.value(ANSWERS, labels.clone() + &label("status", status)) += *count as f64;
        }
        if *kind == Kind::Counter {
            return;
        }
        let totals = self.values.entry(LATENCY).or_default().entry(labels);
        let totals = totals.or_insert(vec![0.0; BOUNDS.len() + 2]);
        for (top, count) in tally.latency.buckets() {
            let seconds = top.min(tally.latency.max().unwrap_or(top)) as f64 / 1e9;
            let first = BOUNDS.partition_point(|bound| *bound < seconds);
            totals[first..BOUNDS.len()].iter_mut().for_each(|total| *total += count as f64);
        }
        totals[BOUNDS.len()] += tally.samples() as f64;
        totals[BOUNDS.len() + 1] += (tally.latency.sum() + tally.given_up.sum()) as f64 / 1e9;
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ours = label("run", &self.run).split_off(1) + &label("test", &self.test);
        for ((name, kind, help), series) in &self.values {
            writeln!(f, "# HELP perfkit_{name} {help}\n# TYPE perfkit_{name} {kind}")?;
            for (labels, values) in series {
                let mut line = |suffix, extra: String, value| {
                    write!(f, "perfkit_{name}{suffix}{{{ours}{labels}{extra}}} {value}")?;
                    f.write_char('\n')
                };
                let [buckets @ .., count, sum] = &values[..] else {
                    line("", String::new(), &values[0])?;
                    continue;
                };
                for (bound, total) in BOUNDS.iter().zip(buckets) {
                    line("_bucket", label("le", bound), total)?;
                }
                line("_bucket", label("le", "+Inf"), count)?;
                line("_sum", String::new(), sum)?;
                line("_count", String::new(), count)?;
            }
        }
        Ok(())
    }
}

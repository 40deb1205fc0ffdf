//! Counts what perfkit says of many generated runs.

use fastrand::Rng;
use perfkit_report::compare::{Snapshot, Tolerance, compare};
use perfkit_report::judge::judge;
use perfkit_report::record::{ALL, Entry, Histogram, Journal, Percentile, Record};
use perfkit_report::store::{Header, Run};

use super::servers::Server;

/// How many comparisons regress, are too noisy to tell, and are green. `runs` are those of the
/// old code and of the new in each.
pub fn comparisons(
    sides: [Server; 2],
    runs: [usize; 2],
    trials: usize,
    random: &mut Rng,
) -> [usize; 3] {
    let mut counts = [0; 3];
    for _ in 0..trials {
        let [before, after] = [0, 1].map(|side| {
            let snapshot = |number| {
                let header = Header { id: format!("{side}-{number}"), ..Header::default() };
                Run::judge(header, [Journal::Memory(sides[side].run(random))])
                    .and_then(Snapshot::of)
            };
            (0..runs[side])
                .map(snapshot)
                .collect::<Result<Vec<_>, _>>()
                .expect("the runs are whole")
        });
        let comparison = compare(&before, &after, Tolerance::default()).expect("the tests match");
        counts[[1, 3].iter().position(|code| *code == comparison.exit_code()).unwrap_or(2)] += 1;
    }
    counts
}

fn read(journal: Vec<Entry>) -> Record {
    Record::read(&Journal::Memory(journal)).expect("the journal is whole")
}

/// How many intervals of a percentile hold its value over all the runs together, and how many
/// have no upper end. The server's rule must be on that percentile.
pub fn intervals(
    server: Server,
    percentile: Percentile,
    trials: usize,
    random: &mut Rng,
) -> [usize; 2] {
    let (mut all, mut intervals) = (Histogram::default(), Vec::new());
    for _ in 0..trials {
        let record = read(server.run(random));
        all.merge(&record.loads[0].series[ALL].tally.latency);
        intervals.extend(judge(&record).rules[0].interval);
    }
    let truth = all.percentile(percentile).unwrap_or(0) as f64 / 1e6;
    let covering = intervals
        .iter()
        .filter(|i| i.low_ms <= truth && i.high_ms.is_none_or(|high| truth <= high));
    [covering.count(), intervals.iter().filter(|interval| interval.high_ms.is_none()).count()]
}

/// How many runs raise the flag of this code.
pub fn flags(code: &str, trials: usize, mut run: impl FnMut() -> Vec<Entry>) -> usize {
    let raised =
        |_: &usize| judge(&read(run())).analysis.flags.iter().any(|flag| flag.code == code);
    (0..trials).filter(raised).count()
}

//! Everything that can be measured, and how it is chosen by name.

use anyhow::{Result, ensure};
use perfkit::report::text::did_you_mean;

use crate::rig::Rig;
use crate::rows::ROWS;
use crate::table::Table;
use crate::trials::accuracy::CASES;
use crate::trials::soak::Soak;

/// Something that has a name on the command line, and adds lines to its group's table.
pub trait Benchmark {
    fn name(&self) -> &'static str;
    fn group(&self) -> Group;
    /// What is measured, in words.
    fn work(&self) -> &'static str;
    fn measure(&self, rig: &Rig, table: &mut Table);
}

/// The tables, in the order in which they are measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Speed,
    Accuracy,
    Overhead,
    Wide,
    Soak,
}

impl Group {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// What a reader must know to weigh the table.
    pub fn method(self) -> &'static str {
        match self {
            Self::Speed => {
                "The tools take turns, each with a new process and a new server, in an order that rotates.\n\
                 A ratio is the median of the ratios of turns in the same round. Its interval holds the true\n\
                 median with at least 95% confidence, by the sign test; under six turns give only a range.\n\
                 Work per CPU-second is the server's count over the kernel's count of the generator's CPU\n\
                 time, in a window that opens about 0.25 s into the load and closes before its end, so no\n\
                 tool pays for starting, connecting or reporting. Brackets give peak resident memory.\n\
                 An open rate is held if the run passes, keeps up, and has a lag p99 under 1 ms."
            }
            Self::Accuracy => {
                "The server logs when each write returned. Both figures cover the same deliveries, and run\n\
                 from each publication's due time. The server's due times are the latest even grid that no\n\
                 publication arrived before, so they are late by the quickest publication's way to it.\n\
                 perfkit's p99 must be within 5% plus 1 ms of the server's. The earlier build is not judged."
            }
            Self::Overhead => {
                "Ratios are paired by round, as for speed. \"No worse\" is met unless the whole interval or\n\
                 range lies above 1×."
            }
            Self::Wide => {
                "These rows have no goals, and one turn can be a third off on a busy host."
            }
            Self::Soak => "Each figure is the median of 60 readings in a tenth of the run.",
        }
    }
}

fn all() -> Vec<&'static dyn Benchmark> {
    let rows = ROWS.iter().map(|row| row as &dyn Benchmark);
    let cases = CASES.iter().map(|case| case as &dyn Benchmark);
    let soaks = Soak::ALL.iter().map(|soak| soak as &dyn Benchmark);
    let mut all: Vec<_> = rows.chain(cases).chain(soaks).collect();
    all.sort_by_key(|benchmark| benchmark.group());
    all
}

/// The words that choose a benchmark: its name, the name's first word, and its group.
fn words(benchmark: &dyn Benchmark) -> [String; 3] {
    let name = benchmark.name();
    let first = name.split_once('-').map_or(name, |(first, _)| first);
    [name.to_owned(), first.to_owned(), benchmark.group().name()]
}

/// The benchmarks that these words name. No words name all but the soaks.
pub fn select(asked: &[String]) -> Result<Vec<&'static dyn Benchmark>> {
    let mut benchmarks = all();
    let known: Vec<_> = benchmarks.iter().copied().flat_map(words).collect();
    for word in asked {
        ensure!(
            known.contains(word),
            "there is no row `{word}`; --help lists them{}",
            did_you_mean(word, known.iter().map(String::as_str))
        );
    }
    benchmarks.retain(|benchmark| match asked {
        [] => benchmark.group() != Group::Soak,
        _ => words(*benchmark).iter().any(|word| asked.contains(word)),
    });
    Ok(benchmarks)
}

pub fn listing() -> String {
    let line = |benchmark: &dyn Benchmark| {
        format!("\n  {:16} {:9} {}", benchmark.name(), benchmark.group().name(), benchmark.work())
    };
    format!("Rows:{}", all().into_iter().map(line).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(asked: &[&str]) -> Result<Vec<&'static str>> {
        let asked: Vec<_> = asked.iter().map(ToString::to_string).collect();
        Ok(select(&asked)?.iter().map(|benchmark| benchmark.name()).collect())
    }

    #[test]
    fn a_name_chooses_one_row_and_a_first_word_its_family() {
        assert_eq!(names(&["fanout-1000"]).unwrap(), ["fanout-1000"]);
        assert_eq!(names(&["fanout", "post"]).unwrap(), ["post", "fanout-1000", "fanout-10000"]);
        assert!(names(&["clsoed"]).unwrap_err().to_string().contains("did you mean `closed`"));
    }

    #[test]
    fn accuracy_is_measured_by_default_and_soaks_only_when_named() {
        let usual = names(&[]).unwrap();
        assert!(usual.contains(&"accuracy-tls") && !usual.contains(&"soak-fanout"));
        assert_eq!(names(&["soak"]).unwrap(), ["soak-requests", "soak-fanout"]);
    }
}

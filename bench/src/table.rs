//! Medians, ratios and verdicts, as Markdown.

use std::collections::BTreeMap;
use std::fmt;

use perfkit::report::units::show_count;

use crate::rows::Row;
use crate::tools::Tool;
use crate::trials::Sample;

#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

impl Goal {
    fn admits(self, value: f64) -> bool {
        match self {
            Self::AtLeast(limit) => value >= limit,
            Self::AtMost(limit) => value <= limit,
            Self::Under(limit) => value < limit,
        }
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::AtLeast(limit) => write!(f, "≥ {}", number(limit)),
            Self::AtMost(limit) => write!(f, "≤ {}", number(limit)),
            Self::Under(limit) => write!(f, "< {}", number(limit)),
        }
    }
}

/// All of one tool's runs of one row. One run that went wrong spoils them all.
pub enum Figure {
    Measured(Vec<Sample>),
    Failed(String),
    Absent,
}

impl Figure {
    fn median(&self) -> Option<f64> {
        let Self::Measured(samples) = self else { return None };
        let mut values: Vec<_> = samples.iter().map(|sample| sample.value).collect();
        values.sort_by(f64::total_cmp);
        Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.median()) {
            (Self::Measured(samples), Some(median)) => {
                f.write_str(&number(median))?;
                let peak = samples.iter().filter_map(|sample| sample.peak).max();
                peak.map_or(Ok(()), |bytes| write!(f, " ({} MiB)", bytes.div_ceil(1 << 20)))
            }
            (Self::Failed(_), _) => f.write_str("failed"),
            _ => f.write_str("not run"),
        }
    }
}

/// Three significant digits, which is more than a second run repeats.
fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    if rounded >= 1000.0 { show_count(rounded as u64) } else { rounded.to_string() }
}

/// perfkit's figure, alone or beside another. The goal is for the ratio if there is one.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub work: &'a str,
    pub tool: Tool,
    pub figure: &'a Figure,
    pub beside: Option<(&'a str, &'a Figure)>,
    pub goal: Option<Goal>,
}

impl Line<'_> {
    /// What the goal is about. There is no ratio to a figure of 0.
    fn judged(&self) -> Option<f64> {
        let divisor = self.beside.map_or(Some(1.0), |(_, other)| other.median())?;
        Some(self.figure.median()? / divisor).filter(|value| value.is_finite())
    }

    fn met(&self) -> Option<bool> {
        Some(self.goal?.admits(self.judged()?))
    }
}

#[derive(Default)]
pub struct Table {
    text: String,
    /// The group and the work of the last line.
    last: (&'static str, String),
    failures: Vec<String>,
    missed: bool,
}

impl Table {
    pub fn add(&mut self, row: &Row, figures: &BTreeMap<Tool, Figure>) {
        let figure = |tool| figures.get(&tool).unwrap_or(&Figure::Absent);
        for &tool in row.ours {
            let line =
                Line { work: row.work, tool, figure: figure(tool), beside: None, goal: row.goal };
            if row.goal.is_some() || row.peers.is_empty() {
                self.push(row.group, line);
            }
            for &(peer, goal) in row.peers {
                let beside = Some((peer.name(), figure(peer)));
                self.push(row.group, Line { beside, goal, ..line });
            }
        }
    }

    /// Adds a line. Each group is a table of its own, and only `wide` has no targets.
    pub fn push(&mut self, group: &'static str, line: Line) {
        let columns = if group == "wide" { 5 } else { 7 };
        let cells = |cells: [&str; 7]| format!("| {} |\n", cells[..columns].join(" | "));
        if self.last.0 != group {
            self.text += if self.text.is_empty() { "" } else { "\n" };
            self.text += &cells(["Work", "Through", "perfkit", "Beside", "Ratio", "Target", "Met"]);
            self.text += &cells(["---"; 7]);
        }
        let times = if line.beside.is_some() { "×" } else { "" };
        let ratio = line.beside.and(line.judged());
        self.text += &cells([
            if self.last.1 == line.work { "" } else { line.work },
            line.tool.name(),
            &line.figure.to_string(),
            &line.beside.map(|(name, other)| format!("{name}: {other}")).unwrap_or_default(),
            &ratio.map(|ratio| number(ratio) + times).unwrap_or_default(),
            &line.goal.map(|goal| format!("{goal}{times}")).unwrap_or_default(),
            match line.met() {
                Some(true) => "met",
                Some(false) => "**not met**",
                None => line.goal.map_or("", |_| "not measured"),
            },
        ]);
        self.last = (group, line.work.to_owned());
        self.missed |= line.met() == Some(false);
        for (name, figure) in [(line.tool.name(), line.figure)].into_iter().chain(line.beside) {
            if let Figure::Failed(why) = figure {
                let failure = format!("{}, {name}: {why}", line.work);
                if !self.failures.contains(&failure) {
                    self.failures.push(failure);
                }
            }
        }
    }

    pub fn has_failure(&self) -> bool {
        !self.failures.is_empty()
    }

    pub fn has_miss(&self) -> bool {
        self.missed
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        self.failures.iter().try_for_each(|failure| writeln!(f, "\nFailed: {failure}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measured(values: &[f64]) -> Figure {
        Figure::Measured(values.iter().map(|value| Sample::from(*value)).collect())
    }

    fn five_times(figure: &Figure, peer: &Figure) -> Table {
        let (beside, goal) = (Some(("k6", peer)), Some(Goal::AtLeast(5.0)));
        let mut table = Table::default();
        table.push("main", Line { work: "w", tool: Tool::Api, figure, beside, goal });
        table
    }

    #[test]
    fn medians_are_compared_before_they_are_rounded() {
        let table = five_times(&measured(&[9e9, 49_999.0, 1.0]), &measured(&[9000.0, 11_000.0]));
        assert!(table.text.ends_with("| 50,000 | k6: 10,000 | 5× | ≥ 5× | **not met** |\n"));
        assert!(table.has_miss());
        assert!(five_times(&measured(&[50.0]), &measured(&[10.0])).text.ends_with("| met |\n"));
    }

    #[test]
    fn a_peer_that_is_missing_failed_or_did_nothing_meets_no_target() {
        for peer in [Figure::Absent, Figure::Failed("reset".into()), measured(&[0.0])] {
            let table = five_times(&measured(&[50.0]), &peer);
            assert!(table.text.ends_with("| not measured |\n"), "{table}");
            assert_eq!(table.has_failure(), matches!(peer, Figure::Failed(_)));
        }
    }
}

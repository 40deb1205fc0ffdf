//! Figures, ratios and verdicts, as Markdown.

use std::fmt;
use std::time::Duration;

use crate::figure::{Figure, number};
use crate::goal::Goal;
use crate::median::Median;
use crate::tools::Tool;

/// perfkit's figure, alone or beside another. The goal is for the ratio if there is one.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub work: &'a str,
    pub tool: Tool,
    /// The measured length of a turn.
    pub length: Duration,
    pub figure: &'a Figure,
    pub beside: Option<(&'a str, &'a Figure)>,
    pub goal: Option<Goal>,
}

#[derive(Default)]
pub struct Table {
    text: String,
    /// The work of the last line, which the next does not repeat.
    last_work: String,
    failures: Vec<String>,
    missed: bool,
}

impl Table {
    pub fn compare(&mut self, line: Line) {
        let Line { work, tool, length, figure, beside, goal } = line;
        let other = beside.map(|(_, other)| other);
        let ratio = other.and_then(|other| figure.ratio_to(other));
        let (judged, unit) = if other.is_some() { (ratio, "×") } else { (figure.median(), "") };
        let met = goal.zip(judged).map(|(goal, median)| goal.admits(median));
        let turns = figure.samples().len().min(other.unwrap_or(figure).samples().len());
        self.missed |= met == Some(false);
        let columns = [
            ("Through", Some(tool.name().to_owned())),
            ("perfkit", Some(figure.to_string())),
            ("Beside", beside.map(|(name, other)| format!("{name}: {other}"))),
            ("Ratio", ratio.map(|ratio| number(ratio.value) + unit)),
            ("95% interval", judged.filter(|_| turns > 1).map(|median| interval(median, unit))),
            ("Turns", judged.map(|_| format!("{turns} of {} s", length.as_secs_f64()))),
            ("Goal", goal.map(|goal| goal.show(unit))),
            ("Met", goal.map(|_| verdict(met).to_owned())),
        ];
        self.push(work, &columns);
        for (name, figure) in [(tool.name(), figure)].into_iter().chain(beside) {
            if let Figure::Failed(why) = figure {
                self.fail(work, name, why);
            }
        }
    }

    /// Adds a line of cells, each with its column's heading. The first line's headings are shown.
    pub fn push(&mut self, work: &str, columns: &[(&str, Option<String>)]) {
        let mut write = |first: &str, rest: Vec<&str>| {
            self.text += &format!("| {first} | {} |\n", rest.join(" | "));
        };
        if self.last_work.is_empty() {
            write("Work", columns.iter().map(|(heading, _)| *heading).collect());
            write("---", vec!["---"; columns.len()]);
        }
        let cells = columns.iter().map(|(_, cell)| cell.as_deref().unwrap_or_default());
        write(if self.last_work == work { "" } else { work }, cells.collect());
        self.last_work = work.to_owned();
    }

    /// Notes what went wrong under the table, which makes the driver exit with 1.
    pub fn fail(&mut self, work: &str, tool: &str, why: &str) {
        let failure = format!("{work}, {tool}: {why}");
        if !self.failures.contains(&failure) {
            self.failures.push(failure);
        }
    }

    pub fn has_failure(&self) -> bool {
        !self.failures.is_empty()
    }

    pub fn has_miss(&self) -> bool {
        self.missed
    }
}

fn interval(median: Median, unit: &str) -> String {
    let kind = if median.confident { "" } else { " (range)" };
    format!("{}{unit} to {}{unit}{kind}", number(median.low), number(median.high))
}

pub fn verdict(met: Option<bool>) -> &'static str {
    match met {
        Some(true) => "met",
        Some(false) => "**not met**",
        None => "not measured",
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

    const FIVE_TIMES: Goal = Goal::AtLeast(5.0);

    fn measured(values: &[f64]) -> Figure {
        Figure::Measured(values.iter().map(|value| (*value).into()).collect())
    }

    fn compared(figure: &Figure, peer: &Figure, goal: Goal) -> Table {
        let (beside, goal, length) = (Some(("k6", peer)), Some(goal), Duration::from_secs(1));
        let mut table = Table::default();
        table.compare(Line { work: "w", tool: Tool::Api, length, figure, beside, goal });
        table
    }

    #[test]
    fn ratios_are_taken_round_by_round_and_judged_before_they_are_rounded() {
        // The ratio of the two medians would be 10.
        let ours = measured(&[49_999.0, 100_000.0, 200_000.0, 100_000.0]);
        let table = compared(&ours, &measured(&[10_000.0, 50_000.0, 8000.0]), FIVE_TIMES);
        let end = "| k6: 10,000 | 5× | 2× to 25× (range) | 3 of 1 s | ≥ 5× | **not met** |\n";
        assert!(table.text.ends_with(end) && table.has_miss(), "{table}");
        let table = compared(&measured(&[50.0]), &measured(&[10.0]), FIVE_TIMES);
        assert!(table.text.ends_with("| met |\n"), "{table}");
    }

    #[test]
    fn a_peer_that_is_missing_failed_or_did_nothing_meets_no_goal() {
        for peer in [Figure::Absent, Figure::Failed("reset".into()), measured(&[0.0])] {
            let table = compared(&measured(&[50.0]), &peer, FIVE_TIMES);
            assert!(table.text.ends_with("| not measured |\n"), "{table}");
            assert_eq!(table.has_failure(), matches!(peer, Figure::Failed(_)));
        }
    }

    #[test]
    fn a_cost_is_worse_only_when_its_whole_interval_is() {
        let before = measured(&[10.0; 3]);
        assert!(!compared(&measured(&[11.0, 9.0, 12.0]), &before, Goal::NoWorse).has_miss());
        assert!(compared(&measured(&[11.0, 10.1, 12.0]), &before, Goal::NoWorse).has_miss());
    }
}

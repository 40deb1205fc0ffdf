//! Lines for a terminal: colours, labels and aligned tables. All text is made printable here.

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, presets};

use crate::judge::Verdict;
use crate::text::printable;
use crate::view::{Cell, Fact, Table};

fn paint(tone: Verdict, text: &str) -> String {
    let colour = match tone {
        Verdict::Pass => AnsiColor::Green,
        Verdict::Fail => AnsiColor::Red,
        Verdict::Invalid => AnsiColor::Yellow,
    };
    let style = Style::new().bold().fg_color(Some(colour.into()));
    format!("{style}{text}{style:#}")
}

#[derive(Default)]
pub(super) struct Lines(Vec<String>);

impl Lines {
    pub fn plain(&mut self, text: &str) {
        self.0.push(printable(text));
    }

    pub fn indented(&mut self, text: &str) {
        self.plain(&format!("  {text}"));
    }

    /// A line whose `words` have the colour of a verdict, after an indent of so many spaces.
    pub fn toned(&mut self, indent: usize, tone: Verdict, words: &str, rest: &str) {
        self.0.push(format!("{:indent$}{}{}", "", paint(tone, &printable(words)), printable(rest)));
    }

    /// A labelled line, whose further lines are indented under the first.
    pub fn labelled(&mut self, label: &str, text: &str) {
        let (label, text) = (printable(label), printable(text).replace('\n', "\n             "));
        self.0.push(format!("  {label:<10} {text}"));
    }

    pub fn facts(&mut self, facts: &[Fact]) {
        facts.iter().for_each(|fact| self.labelled(&fact.label, &fact.value));
    }

    /// A blank line, unless it would be the first line or follow another.
    pub fn gap(&mut self) {
        if self.0.last().is_some_and(|last| !last.is_empty()) {
            self.0.push(String::new());
        }
    }

    /// An indented table, with no cell cut or wrapped.
    pub fn table(&mut self, table: &Table) {
        if table.rows.is_empty() {
            return;
        }
        let text = |cell: &Cell| printable(cell.text()).replace('\n', "\\n");
        let mut layout = comfy_table::Table::new();
        layout.load_style(presets::NOTHING).set_header(&table.heading);
        layout.add_rows(table.rows.iter().map(|row| row.iter().map(text).collect::<Vec<_>>()));
        for (column, figures) in layout.column_iter_mut().zip(table.figures()) {
            let side = if figures { CellAlignment::Right } else { CellAlignment::Left };
            column.set_padding((2, 0)).set_cell_alignment(side);
        }
        let mut lines: Vec<_> = layout.lines().map(|line| line.trim_end().to_owned()).collect();
        // Colours go in after the layout, which would count their codes as width.
        for (line, row) in lines.iter_mut().skip(1).zip(&table.rows) {
            let mut end = line.len();
            for cell in row.iter().rev().filter(|cell| !cell.text().is_empty()) {
                let Some(at) = line[..end].rfind(cell.text()) else { continue };
                if let Cell::Status(status) = cell {
                    let words = &status.words;
                    line.replace_range(at..at + words.len(), &paint(status.tone, words));
                }
                end = at;
            }
        }
        self.0.extend(lines);
    }

    pub fn finish(self) -> String {
        self.0.iter().flat_map(|line| [line.as_str(), "\n"]).collect()
    }
}

//! A table's contents, which the console, Markdown and HTML each lay out in their own way.

use comfy_table::{CellAlignment, Table, presets};

use super::console::paint;
use crate::compare::Outcome;
use crate::judge::Verdict;
use crate::text::printable;

/// One cell. Its text is raw: each format escapes it.
#[derive(Clone, Debug)]
pub(super) enum Cell {
    /// A name that a user chose, shown as code.
    Name(String),
    /// Prose, which may wrap.
    Words(String),
    /// A number, aligned right.
    Figure(String),
    /// A word in the colour of a verdict; with none, in no colour.
    Mark(Option<Verdict>, String),
}

impl Cell {
    pub fn name(name: &str) -> Self {
        Self::Name(name.to_owned())
    }

    pub fn words(words: impl ToString) -> Self {
        Self::Words(words.to_string())
    }

    /// A figure, or `-` for none.
    pub fn figure(value: Option<impl ToString>) -> Self {
        Self::Figure(value.map_or_else(|| "-".to_owned(), |value| value.to_string()))
    }

    /// A verdict, or `-` for none.
    pub fn verdict(verdict: Option<Verdict>) -> Self {
        Self::Mark(verdict, verdict.map_or_else(|| "-".to_owned(), |verdict| verdict.to_string()))
    }

    pub fn text(&self) -> &str {
        let (Self::Name(text) | Self::Words(text) | Self::Figure(text) | Self::Mark(_, text)) =
            self;
        text
    }
}

impl Outcome {
    /// The verdict whose colour this outcome takes.
    pub(super) fn tone(self) -> Verdict {
        match self {
            Self::NoChange | Self::Improved => Verdict::Pass,
            Self::TooNoisy => Verdict::Invalid,
            Self::Regressed => Verdict::Fail,
        }
    }
}

/// Rows under a heading.
#[derive(Clone, Debug)]
pub(super) struct Sheet {
    pub heading: Vec<&'static str>,
    pub rows: Vec<Vec<Cell>>,
}

impl Sheet {
    /// A sheet without the columns that are blank in every row.
    pub fn new(heading: &[&'static str], rows: impl IntoIterator<Item = Vec<Cell>>) -> Self {
        let mut sheet = Self { heading: heading.to_vec(), rows: rows.into_iter().collect() };
        for column in (0..heading.len()).rev() {
            if sheet.rows.iter().all(|row| ["", "-"].contains(&row[column].text())) {
                sheet.heading.remove(column);
                sheet.rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        sheet
    }

    /// Whether each column holds figures.
    pub fn figures(&self) -> impl Iterator<Item = bool> {
        self.rows.first().into_iter().flatten().map(|cell| matches!(cell, Cell::Figure(_)))
    }

    /// The sheet for a terminal: indented, with no cell cut or wrapped.
    pub fn lines(&self) -> Vec<String> {
        if self.rows.is_empty() {
            return Vec::new();
        }
        let text = |cell: &Cell| printable(cell.text()).replace('\n', "\\n");
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(&self.heading);
        table.add_rows(self.rows.iter().map(|row| row.iter().map(text).collect::<Vec<_>>()));
        for (column, figures) in table.column_iter_mut().zip(self.figures()) {
            let side = if figures { CellAlignment::Right } else { CellAlignment::Left };
            column.set_padding((2, 0)).set_cell_alignment(side);
        }
        let mut lines: Vec<_> = table.lines().map(|line| line.trim_end().to_owned()).collect();
        // Colours go in after the layout, which would count their codes as width.
        for (line, row) in lines.iter_mut().skip(1).zip(&self.rows) {
            let mut end = line.len();
            for cell in row.iter().rev().filter(|cell| !cell.text().is_empty()) {
                let Some(at) = line[..end].rfind(cell.text()) else { continue };
                if let Cell::Mark(verdict @ Some(_), word) = cell {
                    line.replace_range(at..at + word.len(), &paint(*verdict, word));
                }
                end = at;
            }
        }
        lines
    }
}

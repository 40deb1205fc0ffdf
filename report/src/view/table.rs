//! A table's contents, which the console, Markdown and HTML each lay out in their own way.

use serde::Serialize;

use super::{Meter, Status};
use crate::judge::Verdict;

/// One cell. Its text is raw: each format escapes it.
#[derive(Clone, Debug, Serialize)]
pub(crate) enum Cell {
    /// A name that a user chose, shown as code.
    Name(String),
    /// Prose, which may wrap.
    Words(String),
    /// A number, aligned right.
    Figure(String),
    /// A number that can also be drawn as a bar.
    Meter(Meter),
    /// An outcome, in the colour of a verdict.
    Status(Status),
    /// An outcome that calls for no attention.
    Quiet(String),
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
        verdict.map_or_else(|| Self::Quiet("-".to_owned()), |v| Self::Status(Status::of(v)))
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Name(text) | Self::Words(text) | Self::Figure(text) | Self::Quiet(text) => text,
            Self::Meter(Meter { words, .. }) | Self::Status(Status { words, .. }) => words,
        }
    }

    pub fn is_blank(&self) -> bool {
        ["", "-"].contains(&self.text())
    }
}

/// Rows under a heading.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Table {
    pub heading: Vec<&'static str>,
    pub rows: Vec<Vec<Cell>>,
    /// How many of the last columns are details.
    pub(super) detail_columns: usize,
}

impl Table {
    pub fn new(heading: &[&'static str], rows: impl IntoIterator<Item = Vec<Cell>>) -> Self {
        Self { heading: heading.to_vec(), rows: rows.into_iter().collect(), detail_columns: 0 }
    }

    pub(super) fn without_blank_columns(mut self) -> Self {
        for column in (0..self.heading.len()).rev() {
            if self.rows.iter().all(|row| row[column].is_blank()) {
                self.heading.remove(column);
                self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        self
    }

    pub(super) fn shorten(&mut self) {
        let kept = self.heading.len() - std::mem::take(&mut self.detail_columns);
        self.heading.truncate(kept);
        self.rows.iter_mut().for_each(|row| row.truncate(kept));
    }

    /// Whether each column holds figures.
    pub fn figures(&self) -> impl Iterator<Item = bool> {
        let first = self.rows.first().into_iter().flatten();
        first.map(|cell| matches!(cell, Cell::Figure(_) | Cell::Meter(_)))
    }
}

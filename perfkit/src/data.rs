//! Rows of values for templates.

use std::path::Path;
use std::sync::Arc;

use crate::report::text::{did_you_mean, read_text};
use crate::{Result, refuse, report};

const LARGEST: u64 = 1 << 30;

/// A table whose rows are handed to arrivals in order, starting again at the end.
#[derive(Clone, Debug)]
pub struct Data(Arc<Table>);

#[derive(Debug)]
struct Table {
    name: String,
    columns: Vec<String>,
    /// Every cell, end to end, and where each starts.
    text: String,
    starts: Vec<u32>,
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

fn is_blank(record: &csv::StringRecord) -> bool {
    record.iter().all(|cell| cell.trim().is_empty())
}

/// The separator that splits the header into the most columns, or the one that Excel's `sep=`
/// line names; and whether there is such a line.
fn separator(text: &str) -> (u8, bool) {
    if let Some(&[named]) =
        text.lines().next().and_then(|line| line.strip_prefix("sep=")).map(str::as_bytes)
    {
        return (named, true);
    }
    let width = |delimiter: &u8| {
        let header = reader(text, *delimiter)
            .into_records()
            .flatten()
            .find(|record| record.iter().any(|cell| cell.contains(char::is_alphanumeric)));
        header.map_or(0, |header| header.len())
    };
    ([b'\t', b';', b','].into_iter().max_by_key(width).unwrap_or(b','), false)
}

impl Data {
    /// Reads a CSV file of up to 1 GiB, whose first row names the columns. Commas, semicolons or
    /// tabs may separate them. Empty rows and the spaces around a value are left out.
    pub fn csv(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (text, name) = (read_text(path, LARGEST)?, path.display().to_string());
        let (delimiter, announced) = separator(&text);
        let mut reader = reader(&text, delimiter);
        let mut table = Table {
            name,
            columns: Vec::new(),
            text: String::with_capacity(text.len()),
            starts: vec![0],
        };
        let mut record = csv::StringRecord::new();
        if announced {
            reader.read_record(&mut record)?;
        }
        while reader.read_record(&mut record).map_err(report::Error::at(path))? {
            if !is_blank(&record) {
                table.push(&record)?;
            }
        }
        if table.starts.len() == 1 {
            refuse!(
                "{} needs a row that names the columns, and a row of values under it",
                table.name
            );
        }
        Ok(Self(Arc::new(table)))
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        (self.0.starts.len() - 1) / self.0.columns.len()
    }

    pub(crate) fn column(&self, name: &str) -> report::Result<usize> {
        let Table { columns, name: file, .. } = &*self.0;
        let exact = columns.iter().position(|column| column == name);
        match exact.or_else(|| columns.iter().position(|column| column.eq_ignore_ascii_case(name)))
        {
            Some(index) => Ok(index),
            None => refuse!(
                "{file} has no column `{name}` in its first row{}",
                did_you_mean(name, columns)
            ),
        }
    }

    pub(crate) fn cell(&self, row: u64, column: usize) -> &str {
        let index = (row % self.rows() as u64) as usize * self.0.columns.len() + column;
        &self.0.text[self.0.starts[index] as usize..self.0.starts[index + 1] as usize]
    }

    pub(crate) fn columns(&self) -> &[String] {
        &self.0.columns
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }
}

impl Table {
    fn push(&mut self, record: &csv::StringRecord) -> Result<()> {
        let cells = || record.iter().map(str::trim);
        let line = record.position().map_or(0, csv::Position::line);
        // Spreadsheets pad rows with empty cells.
        let filled = record.len() - cells().rev().take_while(|cell| cell.is_empty()).count();
        let (file, width) = (&self.name, self.columns.len());
        if width == 0 {
            self.columns = cells().take(filled).map(str::to_owned).collect();
            let mut seen = std::collections::HashSet::new();
            if let Some(twice) = cells().find(|name| !name.is_empty() && !seen.insert(*name)) {
                refuse!("{file}, line {line}: two columns are named `{twice}`");
            }
            return Ok(());
        }
        if filled > width || record.len() < width {
            refuse!(
                "{file}, line {line}: {} values, where the first row names {width} columns; \
                 the names must come first, and a value that holds the separator needs quotes",
                filled.max(record.len().min(width))
            );
        }
        for cell in cells().take(width) {
            self.text.push_str(cell);
            self.starts.push(self.text.len() as u32);
        }
        Ok(())
    }
}

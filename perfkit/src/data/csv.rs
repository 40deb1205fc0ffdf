//! Reads a table from CSV.
//!
//! The `csv` crate accepts a quote that is never closed, and does not say which values were
//! quoted. Both decide what is sent, so the records are read here.

use std::borrow::Cow;

use super::{NO_HEADER_HINT, Table, line_breaks, repeated};
use crate::refuse;
use crate::report::Result;

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// Reads a file whose columns have these names, or else those in its first row.
pub(super) fn read(file: &str, text: &str, names: Option<&[String]>) -> Result<Table> {
    let start = Reader { file, rest: text, line: 1, separator: None, cells: Vec::new() };
    // Excel names the separator in a first line of its own.
    if let [b's', b'e', b'p', b'=', separator, b'\r' | b'\n', ..] = *text.as_bytes() {
        return Reader { rest: &text[5..], ..start.with(separator) }.table(names);
    }
    let first_rows = SEPARATORS.map(|separator| {
        let mut reader = start.with(separator);
        reader.next_row().map_or((0, 0), |_| (reader.filled(), reader.cells.len()))
    });
    let widest = first_rows.iter().map(|(_, width)| *width).max().unwrap_or(0);
    // With one column nothing is separated, so each line is a value.
    if names.map_or(widest, <[_]>::len) <= 1 {
        return start.table(names);
    }
    let candidates = |fits: &dyn Fn(usize, usize) -> bool| {
        let rows = SEPARATORS.into_iter().zip(first_rows);
        Vec::from_iter(rows.filter(|(_, row)| fits(row.0, row.1)).map(|(separator, _)| separator))
    };
    let mut separators = names.map_or_else(Vec::new, |names| {
        candidates(&|filled, width| (filled..=width).contains(&names.len()))
    });
    if separators.is_empty() {
        separators = candidates(&|_, width| width == widest);
    }
    let mut tables = separators.iter().map(|separator| start.with(*separator).table(names));
    let first = tables.next().expect("some separator gives the widest row");
    match (first, tables.find(Result::is_ok)) {
        // Column names show which reading was meant: with the wrong one, a template finds none.
        (Ok(_), Some(_)) if names.is_some() => refuse!(
            "{file}, line 1: more than one of `,`, `;`, tab and `|` could separate the columns; \
             say which in a first line such as `sep=;`"
        ),
        (Err(_), Some(other)) => other,
        (first, _) => first,
    }
}

struct Reader<'a> {
    file: &'a str,
    rest: &'a str,
    /// The line on which `rest` starts.
    line: u32,
    separator: Option<u8>,
    /// The latest row.
    cells: Vec<Cow<'a, str>>,
}

impl<'a> Reader<'a> {
    fn with(&self, separator: u8) -> Self {
        Self { separator: Some(separator), cells: Vec::new(), ..*self }
    }

    fn table(mut self, names: Option<&[String]>) -> Result<Table> {
        let file = self.file;
        let columns = names.map_or_else(|| self.header(), |names| Ok(names.to_vec()))?;
        let (width, mut table) = (columns.len(), Table::new(file, columns, self.rest.len()));
        while let Some(line) = self.next_row()? {
            if self.filled() > width || self.cells.len() < width {
                let found = self.filled().max(self.cells.len().min(width));
                let rule = match names {
                    Some(_) => format!("the named columns take {width}; "),
                    None => format!(
                        "the first row names {width}; no title may be above the names, and "
                    ),
                };
                let values = if found == 1 { "value" } else { "values" };
                refuse!(
                    "{file}, line {line}: {found} {values}, where {rule}a value that holds the \
                     separator needs quotes"
                );
            }
            // In a single column, a later value may well be the same word as the column's name.
            let may_be_header = width > 1 || (names.is_some() && table.lines.is_empty());
            let mut pairs = self.cells.iter().zip(&table.columns);
            if may_be_header && pairs.all(|(cell, name)| cell.eq_ignore_ascii_case(name)) {
                refuse!(
                    "{file}, line {line}: this row repeats the names of the columns, which would \
                     be sent as values; remove it"
                );
            }
            self.cells[..width].iter().for_each(|cell| table.push_cell(cell));
            table.lines.push(line);
        }
        match (table.lines.is_empty(), names) {
            (false, _) => Ok(table),
            (true, Some(_)) => refuse!("{file} has no rows"),
            (true, None) => {
                refuse!(
                    "{file} needs a row that names the columns, and a row of values under it; \
                     {NO_HEADER_HINT}"
                )
            }
        }
    }

    fn header(&mut self) -> Result<Vec<String>> {
        let Some(line) = self.next_row()? else { return Ok(Vec::new()) };
        let names = Vec::from_iter(self.cells[..self.filled()].iter().map(|c| c.trim().to_owned()));
        if let Some(name) = repeated(&names) {
            refuse!("{}, line {line}: two columns are named `{name}`", self.file);
        }
        Ok(names)
    }

    /// The width of the latest row, without the empty cells that spreadsheets pad it with.
    fn filled(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    /// Reads the next row that is not empty, and gives the line on which it starts.
    fn next_row(&mut self) -> Result<Option<u32>> {
        while !self.rest.is_empty() {
            let line = self.line;
            self.cells.clear();
            loop {
                let cell = self.cell()?;
                self.cells.push(cell);
                let end = self.rest.bytes().next();
                let length = if self.rest.starts_with("\r\n") { 2 } else { end.iter().len() };
                self.rest = &self.rest[length..];
                if end.is_none() || end != self.separator {
                    break;
                }
            }
            self.line += 1;
            if self.filled() > 0 {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    /// Splits the text at the next separator or line break.
    fn split_cell(&self, text: &'a str) -> (&'a str, &'a str) {
        let end = memchr::memchr3(b'\n', b'\r', self.separator.unwrap_or(b'\n'), text.as_bytes());
        text.split_at(end.unwrap_or(text.len()))
    }

    /// Reads one value, up to the separator or line break after it.
    fn cell(&mut self) -> Result<Cow<'a, str>> {
        let Self { file, line, .. } = *self;
        let (plain, after_plain) = self.split_cell(self.rest);
        if plain.trim_start().starts_with('"') {
            let inside = &self.rest.trim_start()[1..];
            let Some(end) = closing_quote(inside) else {
                refuse!("{file}, line {line}: a quote opens a value here, and is never closed");
            };
            let (value, (stray, rest)) = (&inside[..end], self.split_cell(&inside[end + 1..]));
            let breaks = line_breaks(value);
            if stray.trim().is_empty() {
                (self.rest, self.line) = (rest, line + breaks);
                let has_quotes = value.contains('"');
                return Ok(if has_quotes {
                    value.replace("\"\"", "\"").into()
                } else {
                    value.into()
                });
            }
            // A lone value such as `"red shoes" sale` can only mean the whole line.
            if self.separator.is_some() || breaks > 0 {
                refuse!(
                    "{file}, line {line}: a quote opens a value here, and text follows the quote \
                     that closes it on line {}; quote the whole value, and write `\"\"` for a \
                     quote within it",
                    line + breaks
                );
            }
        }
        self.rest = after_plain;
        Ok(plain.trim().into())
    }
}

/// Where the first quote is that is not doubled.
fn closing_quote(text: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let at = from + text[from..].find('"')?;
        if !text[at + 1..].starts_with('"') {
            return Some(at);
        }
        from = at + 2;
    }
}

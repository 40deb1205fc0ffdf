//! Reads a table from a JSON list of objects, or from JSON Lines.

use std::collections::HashMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{CellType, Table, line_breaks};
use crate::refuse;
use crate::report::{Error, Result};

/// Rows that share few keys make a table that is far larger than their file.
const MAX_CELLS: usize = 1 << 28;

/// An object's keys and values, as they are written.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

pub(super) fn read(file: &str, text: &str) -> Result<Table> {
    let rows = rows(file, text)?;
    let members = |line: u32, row| match serde_json::from_str(row) {
        Ok(Members(members)) => Ok(members),
        Err(_) => Err(Error::new(format_args!(
            r#"{file}, line {line}: a row must be an object, such as {{"name": "value"}}"#
        ))),
    };
    let mut table = Table::new(file, Vec::new(), text.len());
    let mut columns = HashMap::new();
    for &(line, row) in &rows {
        for (key, _) in members(line, row)? {
            columns.entry(key).or_insert_with_key(|key| {
                table.columns.push(key.clone());
                table.columns.len() - 1
            });
        }
        if columns.len() * rows.len() > MAX_CELLS {
            refuse!("{file}, line {line}: the rows have too many different keys to make a table");
        }
    }
    if columns.is_empty() {
        refuse!(r#"{file} needs at least one row, such as {{"name": "value"}}"#);
    }
    for (line, row) in rows {
        let mut cells = vec![None; columns.len()];
        for (key, value) in members(line, row)? {
            if cells[columns[&key]].replace(value.get()).is_some() {
                refuse!("{file}, line {line}: this row has the key `{key}` twice");
            }
        }
        for cell in cells {
            let cell_type = match cell {
                None => CellType::Missing,
                Some("null") => CellType::Null,
                Some(json) if json.starts_with('"') => CellType::String,
                Some(_) => CellType::Json,
            };
            let json = cell.unwrap_or_default();
            if cell_type != CellType::String {
                table.push_cell(json);
            } else if let Ok(string) = serde_json::from_str::<String>(json) {
                table.push_cell(&string);
            } else {
                refuse!("{file}, line {line}: a string has a `\\u` escape that is no character");
            }
            table.types.push(cell_type);
        }
        table.lines.push(line);
    }
    Ok(table)
}

/// The text of each row, and the line on which it starts.
fn rows<'a>(file: &str, text: &'a str) -> Result<Vec<(u32, &'a str)>> {
    let invalid = |error: serde_json::Error| {
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        Error::new(format_args!("{file}, line {}: this is not valid JSON: {cause}", error.line()))
    };
    let documents = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut rows = documents.collect::<Result<Vec<_>, _>>().map_err(invalid)?;
    if let [list] = rows[..]
        && list.get().starts_with('[')
    {
        rows = serde_json::from_str(list.get()).map_err(invalid)?;
    }
    let (mut line, mut counted) = (1, 0);
    let placed = rows.into_iter().map(RawValue::get).map(|row| {
        let start = row.as_ptr().addr() - text.as_ptr().addr();
        line += line_breaks(&text[counted..start]);
        counted = start;
        (line, row)
    });
    Ok(placed.collect())
}

//! Aligned columns for a terminal.

use comfy_table::{CellAlignment, Table, presets};

use crate::text::printable;

/// Rows under a heading, indented, with no cell cut or wrapped. `align` has an `l` or an `r` for
/// each column.
pub(super) fn table(
    align: &str,
    heading: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(heading);
    table.add_rows(rows.into_iter().map(|row| {
        row.into_iter().map(|cell| printable(&cell).replace('\n', "\\n")).collect::<Vec<_>>()
    }));
    for (column, side) in table.column_iter_mut().zip(align.chars()) {
        column.set_padding((2, 0));
        column.set_cell_alignment(if side == 'r' {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        });
    }
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}

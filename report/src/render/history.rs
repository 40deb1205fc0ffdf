//! Listings and comparisons for the console, with colours as in [`console`].

use super::console;
use super::terminal::Lines;
use crate::compare::Comparison;
use crate::runs::Listing;
use crate::view::{self, View};

/// A line for each run.
pub fn listing(listing: &Listing) -> String {
    let (table, more) = view::listing(listing);
    let mut lines = Lines::default();
    lines.table(&table);
    more.iter().for_each(|more| lines.indented(more));
    lines.finish()
}

/// Each test's figures and rules on both sides, then the outcome with its reasons.
pub fn comparison(comparison: &Comparison) -> String {
    console::view(&View::of_comparison(comparison).brief())
}

/// A line for each test, to follow the required-targets table: the figure that decided it.
pub fn against(baseline: &str, comparison: &Comparison) -> String {
    console::view(&View::against(baseline, comparison))
}

//! The data of charts, which only HTML draws.

pub(super) mod by_load;
mod chart;
pub(super) mod distribution;
pub(super) mod over_time;

pub(crate) use chart::Chart;

use super::{Content, Part};

/// Charts that belong together.
pub(crate) struct Charts {
    pub arrangement: Arrangement,
    pub charts: Vec<Chart>,
}

pub(crate) enum Arrangement {
    /// One under the other, each with its own axis.
    Apart,
    SideBySide,
    /// On one time axis, under a title and a caption.
    Together {
        title: &'static str,
        caption: String,
    },
}

/// A part that holds those of the charts that have something to draw.
fn part(arrangement: Arrangement, charts: impl IntoIterator<Item = Chart>) -> Part {
    let charts = charts.into_iter().filter(|chart| !chart.lines.is_empty()).collect();
    Part::untitled(Content::Charts(Charts { arrangement, charts }))
}

//! Pages that are one file each and work offline. All their text is in the markup; the script in
//! `web/` only draws the charts.

mod chart;
mod comparison;
mod distribution;
mod over_time;
mod parts;
mod run;
mod setting;
mod stages;
mod test;

pub use comparison::comparison;
pub use run::run;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::text::printable;

/// The page may fetch nothing, so no text in it can make it call out.
const POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

fn page(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { (printable(title)) " · perfkit" }
                style {
                    (PreEscaped(include_str!("../../../web/uplot/uPlot.min.css")))
                    (PreEscaped(include_str!("../../../web/page.css")))
                }
            }
            body {
                // Markup is escaped as it is built; this spells out control characters as well.
                main { (PreEscaped(printable(&body.0))) }
                script {
                    "/*! uPlot\n" (PreEscaped(include_str!("../../../web/uplot/LICENSE"))) "*/\n"
                    (PreEscaped(include_str!("../../../web/uplot/uPlot.iife.min.js")))
                }
                script type="module" { (PreEscaped(include_str!("../../../web/page.js"))) }
            }
        }
    };
    page.into_string()
}

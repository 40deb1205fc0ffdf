//! Commands on several stored runs: listing, comparing, and saving a baseline.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use perfkit_report::compare::{Criteria, FigureName, Tolerance};
use perfkit_report::render::{history, html, markdown};
use perfkit_report::store::History;
use perfkit_report::text::printable;
use perfkit_report::units::Quantity;

/// Where runs and baselines are kept.
#[derive(Args)]
pub struct Places {
    /// The folder of stored runs [default: target/perf]
    #[arg(long, value_name = "DIR")]
    runs: Option<PathBuf>,
    /// The folder of baselines [default: perf-baselines]
    #[arg(long, value_name = "DIR")]
    baselines: Option<PathBuf>,
}

impl Places {
    pub fn history(&self) -> History {
        let usual = History::default();
        History {
            runs: self.runs.clone().unwrap_or(usual.runs),
            baselines: self.baselines.clone().unwrap_or(usual.baselines),
            ..usual
        }
    }
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    println!("{}", serde_json::to_string_pretty(value)?);
    Ok(())
}

#[derive(Args)]
pub struct Runs {
    /// Only runs whose id, or the name of one of whose tests, contains this
    filter: Option<String>,
    /// The most runs to list
    #[arg(long, short = 'n', default_value_t = 20)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    places: Places,
}

impl Runs {
    pub fn run(self) -> Result<u8> {
        let history = self.places.history();
        let listing = history.list(self.filter.as_deref().unwrap_or(""), self.limit);
        for problem in &listing.unreadable {
            anstream::eprintln!("warning: {}", printable(problem));
        }
        if self.json {
            print_json(&listing)?;
        } else if listing.runs.len() + listing.more == 0 {
            let matching = if self.filter.is_some() { "matching " } else { "" };
            anstream::eprintln!("There is no {matching}run in {}.", history.runs.display());
        } else {
            anstream::print!("{}", history::listing(&listing));
        }
        Ok(0)
    }
}

#[derive(Args)]
#[command(after_help = "A run is named by its id, its folder, `latest` or a baseline's name. \
    Give a side several, apart by commas, to measure the noise between runs.\n\n\
    Exit codes: 0 no change or improved; 1 regressed; 2 nothing to compare; 3 too noisy to tell.")]
pub struct Compare {
    /// The old code's runs [default: the last complete, fault-free run with the same plan]
    before: Option<String>,
    /// The new code's runs [default: latest]
    after: Option<String>,
    /// How much worse a figure may get; 10%,1ms also lets any time grow by 1 ms
    #[arg(long, default_value = "10%")]
    tolerance: Tolerance,
    /// A figure that gates in place of the default ones, such as 'p95 for GET /cart'; repeatable
    #[arg(long = "gate", value_name = "FIGURE")]
    gates: Vec<FigureName>,
    /// Print JSON
    #[arg(long, conflicts_with = "markdown")]
    json: bool,
    /// Print Markdown
    #[arg(long)]
    markdown: bool,
    /// Also write a page that lays the distributions over each other
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    places: Places,
}

/// The names in a list that is apart by commas.
pub fn names(list: Option<&str>) -> Vec<String> {
    list.into_iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
}

impl Compare {
    pub fn run(self) -> Result<u8> {
        let (before, after) = (names(self.before.as_deref()), names(self.after.as_deref()));
        let criteria = Criteria { tolerance: self.tolerance, gates: self.gates };
        let comparison = self.places.history().compare(&before, &after, criteria)?;
        if let Some(file) = &self.html {
            std::fs::write(file, html::comparison(&comparison))
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        if self.json {
            print_json(&comparison)?;
        } else if self.markdown {
            print!("{}", markdown::comparison(&comparison));
        } else {
            anstream::print!("{}", history::comparison(&comparison));
        }
        Ok(comparison.exit_code())
    }
}

#[derive(Args)]
pub struct Baseline {
    /// The name to save it under; without one, list the saved baselines
    name: Option<String>,
    /// The runs to save; three or more also record the noise between runs
    #[arg(value_name = "RUN", default_value = "latest", value_delimiter = ',')]
    saved: Vec<String>,
    #[command(flatten)]
    places: Places,
}

impl Baseline {
    pub fn run(self) -> Result<u8> {
        let history = self.places.history();
        let Some(name) = self.name else {
            history.baseline_names().iter().for_each(|name| println!("{}", printable(name)));
            return Ok(0);
        };
        let runs = history.snapshots(&self.saved)?;
        let file = history.save_baseline(&name, &runs)?;
        let ids: Vec<_> = runs.iter().map(|run| run.result.header.id.as_str()).collect();
        let size = Quantity::bytes(file.metadata()?.len());
        println!(
            "{}",
            printable(&format!("Saved {} as {} ({size})", ids.join(", "), file.display()))
        );
        Ok(0)
    }
}

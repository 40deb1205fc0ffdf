//! Measures perfkit beside its peers, and prints the table of `docs/performance.md`.

mod api;
mod process;
mod rig;
mod rows;
mod servers;
mod table;
mod tools;
mod trials;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::{Args, Parser, Subcommand, value_parser};

use rig::Rig;
use table::Table;
use tools::Tool;

/// Measures perfkit beside its peers, with generator and server on separate cores.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, after_help = rows::listing())]
struct Cli {
    #[command(subcommand)]
    part: Option<Part>,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
struct Options {
    /// Rows or groups of rows to measure [default: main wide]
    rows: Vec<String>,
    /// Runs of each tool, whose median is shown [default: 3, but 5 for `closed` and 1 for `rate`, `latency`, `idle` and the wide rows]
    #[arg(long, value_parser = value_parser!(u32).range(1..=99))]
    repeats: Option<u32>,
    /// The length of a run [default: 3, and 600 for a soak]
    #[arg(long, value_parser = value_parser!(u64).range(2..=86_400))]
    seconds: Option<u64>,
    /// Runs these tools and no others
    #[arg(long, value_delimiter = ',')]
    only: Vec<Tool>,
    /// The perfkit command
    #[arg(long, default_value = "target/release/perfkit")]
    perfkit: PathBuf,
    /// The program built from bench/goose
    #[arg(long, default_value = "bench/goose/target/release/goose-peer")]
    goose: PathBuf,
    /// Exits with 1 when a target is not met, as well as when a run goes wrong
    #[arg(long)]
    strict: bool,
}

/// The driver starts itself in these parts, so that each has a process and a core of its own.
#[derive(Subcommand)]
enum Part {
    #[command(hide = true)]
    Hub(servers::hub::Options),
    #[command(hide = true)]
    Api(api::Options),
}

fn main() -> Result<ExitCode> {
    let cli = Cli::parse();
    match cli.part {
        Some(Part::Hub(options)) => servers::hub::serve(&options).map(|()| ExitCode::SUCCESS),
        Some(Part::Api(options)) => api::run(options),
        None => drive(&cli.options),
    }
}

fn drive(options: &Options) -> Result<ExitCode> {
    let began = Instant::now();
    let (rows, soaks) = rows::select(&options.rows)?;
    let rig = Rig::new(options)?;
    let mut table = Table::default();
    for row in rows {
        table.add(row, &row.measure(&rig, options.repeats));
    }
    for soak in soaks {
        soak.run(&rig, options.seconds.unwrap_or(600), &mut table)?;
    }
    println!("{table}\n{}", rig.describe()?);
    if options.rows.is_empty() {
        println!("Memory over ten minutes is measured by `make soak`.");
    }
    eprintln!("Measured in {} s.", began.elapsed().as_secs());
    Ok(u8::from(table.has_failure() || options.strict && table.has_miss()).into())
}

//! The `perfkit` command. It parses, calls the libraries and prints.

mod stored;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use perfkit_report::text::printable;

/// Load tests for realtime servers: green only if the target was met and the path behaved.
#[derive(Parser)]
#[command(name = "perfkit", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXIT_CODES: &str =
    "Exit codes: 0 pass; 1 fail, aborted or interrupted; 2 refused before any load; 3 invalid.";

#[derive(Subcommand)]
enum Command {
    /// Make a stored run's reports again, and print it
    Report(stored::Report),
    /// Print a run's required-targets table; exit 0 only if all are green
    Targets(stored::Required),
    /// Sign a milestone off from a stored run
    Milestone(stored::Milestone),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Report(command) => command.run(),
        Command::Targets(command) => command.run(),
        Command::Milestone(command) => command.run(),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        anstream::eprintln!("error: {}", printable(&format!("{error:#}")));
        2
    }))
}

//! The harness, seen from outside. This binary plays three parts, by `PART`: these checks, the
//! perf suite that they run as a process, and the server that the suite starts.

mod checks;
mod server;
mod suite;

fn main() -> std::process::ExitCode {
    match std::env::var("PART").as_deref() {
        Ok("suite") => suite::main(),
        Ok("server") => server::main(),
        _ => checks::main(),
    }
}

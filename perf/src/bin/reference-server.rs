//! The reference server, built here so that Cargo tells this package's tests where it is.

fn main() -> std::process::ExitCode {
    agentserver::main()
}

//! The reference server as a program.

fn main() -> std::process::ExitCode {
    agentserver::main()
}

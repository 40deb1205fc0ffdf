//! `perfkit run`: one load, from flags or a scenario file.

use anyhow::Result;
use clap::Args;
use perfkit_report::render::console;
use perfkit_report::text::printable;

use crate::description::{Description, Flags};

pub const EXAMPLES: &str = r#"Examples:
  Hold a rate to a target:
    perfkit run http://localhost:8080/items --rate 500/s --duration 30s --threshold 'p99<150ms'
  Post as 64 users, with a token from the environment:
    perfkit run http://localhost:8080/orders --users 64 --body '{"id":"{{id}}"}' \
      --bearer '{{env.TOKEN}}'
  Time each message's delivery to 50 WebSockets:
    perfkit run http://localhost:8080/messages --rate 100/s --body '{"text":"{{id}}"}' \
      --subscribe ws://localhost:8080/feed --subscribers 50 --threshold 'p99<200ms for delivery'
  Try each request of a scenario once, then run it:
    perfkit run shop.toml --smoke && perfkit run shop.toml

Exit codes: 0 pass; 1 fail, aborted or interrupted; 2 refused before any load; 3 invalid."#;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    flags: Flags,
}

impl Run {
    pub fn run(self) -> Result<u8> {
        let description = self.flags.describe()?;
        carry_out(&description, description.profile()?.into())
    }
}

/// Runs a profile or a search with the described work, settings and rules, and gives the exit code.
pub fn carry_out(description: &Description, load: perfkit::Load) -> Result<u8> {
    let mut workload = description.workload()?;
    let (load, plan) = workload.load(load)?;
    let watched = description.watched()?;
    if let Some(probe) = plan.probe {
        anstream::eprintln!("This is {}. It overloads the server on purpose.", probe.search);
    } else if let Some(default) = description.load.default_taken() {
        anstream::eprintln!("No load was given, so it is {default}; see --rate and --users.");
    }
    if description.dry_run {
        anstream::print!("{}\n{}", printable(workload.name()), console::plan(&plan));
        anstream::print!("{}", workload.login_line());
        return Ok(0);
    }
    let set_up = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    set_up.block_on(watched.check())?;
    set_up.block_on(workload.log_in())?;
    drop(set_up);
    let (work, session) = (workload.work()?, description.session()?);
    let run = session.run(workload.name(), async move |t| {
        watched.begin(t).await?;
        work.run(t, load).await
    });
    Ok(match run {
        Ok(run) => crate::stored::print(&run, session.dir()),
        // Load may have been sent, so this is no refusal; but nothing is known about the server.
        Err(error) => {
            anstream::eprintln!("error: {}", printable(&perfkit::redact(&format!("{error:#}"))));
            3
        }
    })
}

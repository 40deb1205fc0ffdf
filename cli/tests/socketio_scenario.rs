//! Socket.IO, measured from the example scenario file alone.

use std::process::Command;

use perfkit::prelude::*;
use perfkit::{Session, anyhow};
use serde_json::Value;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/socketio");

#[test]
fn the_scenario_logs_in_joins_and_hears_every_message() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let out = dir.path().join("run");
    let mut perfkit = Command::new(env!("CARGO_BIN_EXE_perfkit"));
    perfkit.args(["run", &format!("{EXAMPLE}/chat.toml"), "--out"]).arg(&out);

    // This session only keeps the server, so that it cannot outlive the test.
    let (ran, output) = std::sync::mpsc::channel();
    let keeper = Session::open(Some(&dir.path().join("server")), None, None)?;
    let kept = keeper.run("server", async move |t| {
        let script = format!("{EXAMPLE}/server.mjs");
        let chat = t.start(Server::new("node").arg(script).env("PORT", "{port}")).await?;
        Ok(ran.send(perfkit.env("CHAT", format!("127.0.0.1:{}", chat.ports()[0])).output()?)?)
    })?;
    let output = output.try_recv().map_err(|_| anyhow!("{:#?}", kept.result.tests[0].reasons))?;
    assert!(output.status.success(), "{output:#?}");
    let run: Value = serde_json::from_slice(&std::fs::read(out.join("run.json"))?)?;
    assert_eq!(run["tests"][0]["series"]["delivery"]["ok"], 2000);
    Ok(())
}

//! Perf tests that end in every way that a test can.

use perfkit::Running;
use perfkit::prelude::*;

fn server(greeting: &str) -> Server {
    let server = Server::new(std::env::current_exe().unwrap()).env("PART", "server");
    server.env("PORT", "{port}").env("GREETING", greeting).env("API_KEY", "PLANTED").ready_at("/")
}

async fn start(t: &Test) -> Result<Running> {
    t.database().await?;
    let running = t.start(server("hello")).await?;
    t.phase("all is started");
    Ok(running)
}

async fn restarts(t: &Test) -> Result<()> {
    let running = start(t).await?;
    running.restart(server("again")).await?;
    ensure!(running.memory()? > 0, "no memory");
    t.load(Profile::constant("100/s").window("300ms"))
        .run(running.get("/").expect_body("again"))
        .await
}

async fn loads_for_long(t: &Test) -> Result<()> {
    let running = start(t).await?;
    t.load(Profile::constant("100/s").window("100s")).run(running.get("/")).await
}

async fn blocks(t: &Test) -> Result<()> {
    start(t).await?;
    loop {
        std::thread::park();
    }
}

async fn panics(t: &Test) -> Result<()> {
    start(t).await?;
    panic!("on purpose");
}

async fn steps_fall_over(t: &Test) -> Result<()> {
    let fall = || panic!("refused Bearer planted-token-1234");
    let _ = std::thread::spawn(fall).join();
    let (open, closed) = (Profile::constant("100/s"), Profile::users(2).think("10ms"));
    for profile in [open, closed] {
        t.load(profile.window("300ms")).run(async move |_: &mut User| fall()).await?;
    }
    Ok(())
}

async fn loses_its_server(t: &Test) -> Result<()> {
    let running = start(t).await?;
    t.load(Profile::constant("10/s").window("100s")).run(running.get("/die")).await
}

async fn never_gets_a_server(t: &Test) -> Result<()> {
    t.start(server("refuse")).await.map(drop)
}

async fn counts_steps(t: &Test) -> Result<()> {
    let load = t.load(Profile::constant("100/s").window("1s")).require("count>=100");
    load.run(async |_: &mut User| Ok(())).await
}

async fn measures_nothing(_: &Test) -> Result<()> {
    Ok(())
}

mod entry {
    use super::*;

    perfkit::main!(
        restarts,
        loads_for_long,
        blocks,
        panics,
        steps_fall_over,
        loses_its_server,
        never_gets_a_server,
        counts_steps,
        measures_nothing
    );

    pub fn run() -> std::process::ExitCode {
        main()
    }
}

pub use entry::run as main;

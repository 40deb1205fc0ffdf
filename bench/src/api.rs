//! The loads that are written against the Rust API, as a user would write them.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use perfkit::prelude::*;
use perfkit::{Dpop, DpopKey, Endpoint, Session};

use crate::tools::{NAMES, RUN_FOLDER, Work, post_body};

#[derive(clap::Args)]
pub struct Options {
    work: Work,
    /// The length of the load
    millis: u64,
    /// The server's base URL
    #[arg(long, default_value = "")]
    url: String,
    /// Arrivals a second, in place of a closed loop
    #[arg(long)]
    rate: Option<u64>,
    #[arg(long, default_value_t = 1)]
    threads: u32,
    #[arg(long)]
    data: Option<PathBuf>,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let session = Session::open(Some(RUN_FOLDER.as_ref()), None, None)?;
    let run = session.run("bench", async move |t: &Test| offer(t, options).await)?;
    Ok(run.result.exit_code().into())
}

async fn offer(t: &Test, options: Options) -> Result<()> {
    let Options { work, millis, url, rate, threads, data } = options;
    let profile = match rate {
        Some(rate) => Profile::constant(format!("{rate}/s").as_str()),
        None => Profile::users(work.users()),
    };
    let mut load = t.load(profile.window(Duration::from_millis(millis))).threads(threads);
    if let Some(file) = data {
        load = load.data(Data::csv(file)?);
    }
    let server = Endpoint::new(&url);
    match work {
        Work::Nothing => load.run(async |_: &mut User| Ok(())).await,
        Work::Dpop => {
            let holder = Dpop::new(DpopKey::generate()?, "an-access-token");
            load.run(server.get(work.path()).dpop(&holder)).await
        }
        Work::Post => load.run(server.post(work.path()).body(&post_body("{{id}}"))).await,
        Work::Names => {
            let items = (0..NAMES).map(|item| server.get(&format!("/items/{item}")));
            load.run(items.fold(Mix::new(), |mix, request| mix.with(1.0, request))).await
        }
        Work::Flow => {
            let private = server.with(|request| request.bearer("{{var.token}}"));
            let login = server.post("/login");
            let (cart, pay) = (private.get("/private/cart"), private.post("/private/pay"));
            load.run(async move |user: &mut User| {
                let answer = user.send(&login).await?;
                user.set("token", answer.text());
                user.send(&cart).await?;
                user.send(&pay).await?;
                Ok(())
            })
            .await
        }
        Work::Data => load.run(server.get("/row?user={{data.user}}")).await,
        _ => load.run(server.get(work.path())).await,
    }
}

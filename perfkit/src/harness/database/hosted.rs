//! A database of the run's own, on the PostgreSQL server that `PERF_DATABASE` names.

use std::time::Duration;

use url::Url;

use super::{execute, random_word};
use crate::{Context, Result, Test, refuse};

/// Makes the database, and gives its URL. It is dropped when the test ends.
pub(super) async fn create(test: &Test, server: &str) -> Result<String> {
    let name = format!("perfkit_{}", &random_word()?[..12]);
    run(server, &format!("CREATE DATABASE {name}")).await?;
    let mut url = Url::parse(server)?;
    url.set_path(&name);
    // A `dbname` in the query would win over the path, and the run would write into the user's own.
    let kept: Vec<_> = url.query_pairs().into_owned().filter(|(key, _)| key != "dbname").collect();
    url.set_query(None);
    if !kept.is_empty() {
        url.query_pairs_mut().extend_pairs(kept);
    }
    let server = server.to_owned();
    test.at_end(move || {
        run_now(&server, &format!("DROP DATABASE {name} WITH (FORCE)"))
            .with_context(|| format!("the database {name} is left behind"))
    });
    Ok(url.into())
}

async fn run(url: &str, statement: &str) -> Result<()> {
    let cause = match tokio::time::timeout(Duration::from_secs(10), execute(url, statement)).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => "no response in 10 s".to_owned(),
    };
    refuse!(
        "cannot use the PostgreSQL server that PERF_DATABASE names: {cause}; check that it is \
         running, and that the URL's user may create databases"
    )
}

pub(super) fn run_now(url: &str, statement: &str) -> Result<()> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(run(url, statement))
}

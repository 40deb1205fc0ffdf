//! Throwaway databases.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use url::Url;

use crate::harness::Backend;
use crate::report::text::excerpt;
use crate::server::{await_ready, free_ports};
use crate::{Context, Result, Test, refuse, secrets};

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65_534;
const DEBIAN_HOME: &str = "/usr/lib/postgresql";

/// An empty database that is removed when the test ends. [`Test::database`] makes one.
#[derive(Clone)]
pub struct Database {
    url: String,
}

impl Database {
    /// Its URL, in the form that sqlx takes.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Whether it is PostgreSQL, and not SQLite.
    pub fn is_postgres(&self) -> bool {
        self.url.starts_with("postgres")
    }
}

impl Test {
    /// Makes an empty database of the kind that `PERF_DATABASE` names: a SQLite file, a private
    /// PostgreSQL cluster, or a database of its own on the PostgreSQL server at a URL.
    pub async fn database(&self) -> Result<Database> {
        self.database_of(&self.settings().database).await
    }

    /// Makes an empty PostgreSQL database: on the server at the URL in `PERF_DATABASE` if there is
    /// one, and else in a private cluster.
    pub async fn postgres(&self) -> Result<Database> {
        match &self.settings().database {
            Backend::Sqlite => self.database_of(&Backend::Postgres).await,
            postgres => self.database_of(postgres).await,
        }
    }

    async fn database_of(&self, backend: &Backend) -> Result<Database> {
        let (kind, url) = match backend {
            Backend::Sqlite => (
                "sqlite",
                format!("sqlite://{}?mode=rwc", self.scratch()?.join("perf.db").display()),
            ),
            Backend::Postgres => ("postgres", private_cluster(self).await?),
            Backend::PostgresAt(url) => ("postgres at a URL", database_at(self, url).await?),
        };
        self.fact("database", kind);
        Ok(Database { url })
    }
}

/// Refuses a `PERF_DATABASE` that cannot be had, before any test starts.
pub(crate) fn check(backend: &Backend, binaries: Option<&Path>) -> Result<()> {
    match backend {
        Backend::Sqlite => Ok(()),
        Backend::Postgres => postgres_binaries(binaries).map(drop),
        Backend::PostgresAt(url) => run_now(url, "SELECT 1"),
    }
}

fn postgres_binaries(named: Option<&Path>) -> Result<PathBuf> {
    let complete =
        |folder: &PathBuf| ["initdb", "postgres"].iter().all(|name| folder.join(name).is_file());
    let mut versions: Vec<_> =
        std::fs::read_dir(DEBIAN_HOME).into_iter().flatten().flatten().collect();
    versions.sort_by_key(|version| {
        version.file_name().to_str().and_then(|name| name.parse::<u32>().ok())
    });
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut installed = std::env::split_paths(&path)
        .chain(versions.iter().rev().map(|version| version.path().join("bin")));
    match named {
        Some(folder) if complete(&folder.into()) => Ok(folder.into()),
        Some(folder) => refuse!(
            "PERF_POSTGRES_BIN names {}, which lacks `initdb` or `postgres`",
            folder.display()
        ),
        None if let Some(folder) = installed.find(complete) => Ok(folder),
        None => refuse!(
            "a private PostgreSQL needs `initdb` and `postgres`, which are neither on PATH nor \
             under {DEBIAN_HOME}; install them (`apt install postgresql`), name their folder in \
             PERF_POSTGRES_BIN, or set PERF_DATABASE to a PostgreSQL URL"
        ),
    }
}

fn random_word() -> Result<String> {
    Ok(format!("{:032x}", u128::from_le_bytes(secrets::random()?)))
}

async fn private_cluster(test: &Test) -> Result<String> {
    test.phase("starting PostgreSQL");
    let binaries = postgres_binaries(test.settings().postgres_bin.as_deref())?;
    let (dir, password, [port]) = (test.scratch()?, random_word()?, free_ports()?);
    secrets::keep(&password);
    std::fs::write(dir.join("password"), &password)?;
    let as_root = rustix::process::geteuid().is_root();
    if as_root {
        [dir.clone(), dir.join("password")]
            .iter()
            .try_for_each(|path| chown(path, Some(NOBODY), Some(NOBODY)))?;
    }
    let command = |name: &str| {
        let mut command = Command::new(binaries.join(name));
        // The user's own PG* variables describe some other cluster.
        command.current_dir(&dir).env_clear().env("LC_ALL", "C").args(["-D", "data"]);
        if as_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };
    let mut initdb = command("initdb");
    initdb.args([
        "--no-sync",
        "-U",
        "perf",
        "-E",
        "UTF8",
        "-A",
        "scram-sha-256",
        "--pwfile",
        "password",
    ]);
    let made = tokio::task::spawn_blocking(move || initdb.output()).await?.map_err(|cause| {
        crate::refusal(format_args!(
            "cannot run initdb from {} in {}: {cause}",
            binaries.display(),
            dir.display()
        ))
    })?;
    if !made.status.success() {
        refuse!("initdb failed: {}", excerpt(&String::from_utf8_lossy(&made.stderr), 1000));
    }
    let mut postgres = command("postgres");
    postgres.args(["-h", "127.0.0.1", "-p", &port.to_string(), "-k", ""]);
    let process = test.spawn("database", postgres, true)?;
    let url = format!("postgres://perf:{password}@127.0.0.1:{port}/postgres");
    await_ready(test, Some(&process), Duration::from_secs(60), async || {
        run(&url, "SELECT 1").await
    })
    .await?;
    test.watch(&process);
    Ok(url)
}

async fn database_at(test: &Test, server: &str) -> Result<String> {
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
    let attempt = async {
        let mut connection = PgConnection::connect(url).await?;
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
        connection.close().await
    };
    let cause = match tokio::time::timeout(Duration::from_secs(10), attempt).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => "no answer in 10 s".to_owned(),
    };
    refuse!(
        "cannot use the PostgreSQL server that PERF_DATABASE names: {cause}; check that it is \
         running, and that the URL's user may create databases"
    )
}

fn run_now(url: &str, statement: &str) -> Result<()> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(run(url, statement))
}

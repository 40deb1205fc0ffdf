//! Throwaway databases.

mod cluster;
mod hosted;

use std::path::Path;

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::settings::Backend;
use crate::{Result, Test, secrets};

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
            Backend::Postgres => ("postgres", cluster::start(self).await?),
            Backend::PostgresAt(url) => ("postgres at a URL", hosted::create(self, url).await?),
        };
        self.fact("database", kind);
        Ok(Database { url })
    }
}

/// Refuses a `PERF_DATABASE` that cannot be had, before any test starts.
pub(crate) fn check(backend: &Backend, binaries: Option<&Path>) -> Result<()> {
    match backend {
        Backend::Sqlite => Ok(()),
        Backend::Postgres => cluster::binaries(binaries).map(drop),
        Backend::PostgresAt(url) => hosted::run_now(url, "SELECT 1"),
    }
}

fn random_word() -> Result<String> {
    Ok(format!("{:032x}", u128::from_le_bytes(secrets::random()?)))
}

/// Runs one statement on a connection of its own.
async fn execute(url: &str, statement: &str) -> sqlx::Result<()> {
    let mut connection = PgConnection::connect(url).await?;
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
    connection.close().await
}

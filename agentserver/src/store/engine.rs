//! All that differs between SQLite and PostgreSQL: the clock, and how commits are synced.

use agentwire::DatabaseInfo;
use sqlx::AnyConnection;

use crate::refusal::Result;

#[derive(Clone, Copy)]
pub enum Engine {
    Sqlite,
    Postgres,
}

impl Engine {
    pub fn of(url: &str) -> anyhow::Result<Self> {
        match url.split_once(':') {
            Some(("sqlite", _)) => Ok(Self::Sqlite),
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres),
            _ => anyhow::bail!("the URL must start with sqlite: or postgres:"),
        }
    }

    pub(super) fn setup(self, sync_commits: bool) -> &'static str {
        match (self, sync_commits) {
            (Self::Sqlite, true) => "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL",
            (Self::Sqlite, false) => "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF",
            (Self::Postgres, true) => "SET synchronous_commit = on",
            (Self::Postgres, false) => "SET synchronous_commit = off",
        }
    }

    /// A query for the microseconds since 1970.
    pub(super) fn clock(self) -> &'static str {
        match self {
            Self::Sqlite => "SELECT CAST(ROUND(unixepoch('subsec') * 1000) AS INTEGER) * 1000",
            Self::Postgres => "SELECT (EXTRACT(EPOCH FROM clock_timestamp()) * 1000000)::BIGINT",
        }
    }

    pub fn clock_resolution_us(self) -> u32 {
        match self {
            Self::Sqlite => 1_000,
            Self::Postgres => 1,
        }
    }

    pub async fn describe(self, connection: &mut AnyConnection) -> Result<DatabaseInfo> {
        let (engine, query) = match self {
            Self::Sqlite => (
                "sqlite",
                "SELECT 'synchronous', CASE synchronous WHEN 0 THEN 'OFF' WHEN 1 THEN 'NORMAL' \
                 WHEN 2 THEN 'FULL' ELSE 'EXTRA' END FROM pragma_synchronous",
            ),
            Self::Postgres => (
                "postgres",
                "SELECT name, setting FROM pg_settings \
                 WHERE name IN ('fsync', 'synchronous_commit')",
            ),
        };
        let rows: Vec<(String, String)> = sqlx::query_as(query).fetch_all(connection).await?;
        Ok(DatabaseInfo { engine: engine.to_owned(), durability: rows.into_iter().collect() })
    }
}

//! PostgreSQL: a sqlx query as the step.

use perfkit::prelude::*;
use sqlx::postgres::PgPoolOptions;
use sqlx::{Connection, PgConnection};

const SCHEMA: &str = "
    CREATE TABLE items (sku bigint PRIMARY KEY, price bigint NOT NULL);
    INSERT INTO items SELECT sku, sku * 3 FROM generate_series(0, 9999) sku;";

async fn postgres_lookup(t: &Test) -> Result<()> {
    let database = t.postgres().await?;
    sqlx::raw_sql(SCHEMA).execute(&mut PgConnection::connect(database.url()).await?).await?;
    // Lazy, so that the thread which sends the load opens and drives the connections. A query
    // that waits for one of the eight has that wait in its latency.
    let pool = PgPoolOptions::new().max_connections(8).test_before_acquire(false);
    let pool = pool.connect_lazy(database.url())?;
    t.load(Profile::constant("200/s").warmup("1s").window("2s"))
        .named("lookup")
        .require("p99<2s for lookup")
        .run(async move |user: &mut User| {
            let sku = (user.arrival().number() % 10_000) as i64;
            let query = sqlx::query_scalar("SELECT price FROM items WHERE sku = $1").bind(sku);
            let price: i64 = query.fetch_one(&pool).await?;
            ensure!(price == sku * 3, "item {sku} costs {price}");
            Ok(())
        })
        .await
}

perfkit::main!(postgres_lookup);

//! Each consumer's stored place in its agent's events.

use agentwire::{Invocation, PrincipalId};
use sqlx::AnyPool;

use super::Batch;
use crate::refusal::Result;

pub async fn read(readers: &AnyPool, agent: &PrincipalId, consumer: &str) -> Result<u64> {
    let query = sqlx::query_scalar("SELECT seq FROM cursors WHERE agent_id = $1 AND consumer = $2");
    let seq = query.bind(agent.as_str()).bind(consumer).fetch_optional(readers).await?;
    Ok(seq.map_or(0, i64::cast_unsigned))
}

pub async fn advance(
    batch: &mut Batch,
    agent: PrincipalId,
    consumer: String,
    seq: u64,
) -> Result<()> {
    sqlx::query(
        "INSERT INTO cursors VALUES ($1, $2, $3) ON CONFLICT (agent_id, consumer) \
         DO UPDATE SET seq = excluded.seq WHERE cursors.seq < excluded.seq",
    )
    .bind(agent.as_str())
    .bind(consumer)
    .bind(seq.cast_signed())
    .execute(&mut batch.connection)
    .await?;
    Ok(())
}

pub async fn events_after(
    readers: &AnyPool,
    agent: &PrincipalId,
    seq: u64,
    most: usize,
) -> Result<Vec<Invocation>> {
    let payloads: Vec<String> = sqlx::query_scalar(
        "SELECT payload FROM events WHERE audience = $1 AND seq > $2 ORDER BY seq LIMIT $3",
    )
    .bind(agent.as_str())
    .bind(seq.cast_signed())
    .bind(most as i64)
    .fetch_all(readers)
    .await?;
    payloads.iter().map(|payload| Ok(serde_json::from_str(payload)?)).collect()
}

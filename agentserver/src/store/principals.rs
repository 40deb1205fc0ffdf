//! Stored people, agents and channels.

use std::sync::Arc;

use agentwire::{ChannelId, Settings};
use sqlx::AnyPool;

use super::Batch;
use crate::auth::{Directory, Kind, Members, Principal};
use crate::refusal::Result;

pub async fn add(batch: &mut Batch, principal: Arc<Principal>, name: String) -> Result<()> {
    sqlx::query("INSERT INTO principals VALUES ($1, $2, $3, $4, $5)")
        .bind(principal.id.as_str())
        .bind(principal.kind.as_str())
        .bind(name)
        .bind(&principal.token_digest)
        .bind(&principal.key_thumbprint)
        .execute(&mut batch.connection)
        .await?;
    Ok(())
}

pub async fn add_channel(
    batch: &mut Batch,
    id: ChannelId,
    name: String,
    members: Members,
) -> Result<()> {
    sqlx::query("INSERT INTO channels VALUES ($1, $2, $3)")
        .bind(id.as_str())
        .bind(name)
        .bind(serde_json::to_string(&*members)?)
        .execute(&mut batch.connection)
        .await?;
    Ok(())
}

pub async fn load(readers: &AnyPool, limits: &Settings) -> anyhow::Result<Directory> {
    let directory = Directory::default();
    let principals = sqlx::query_as::<_, (String, String, String, String)>(
        "SELECT id, kind, token_digest, key_thumbprint FROM principals",
    );
    for (id, kind, token, key) in principals.fetch_all(readers).await? {
        let kind = if kind == Kind::Agent.as_str() { Kind::Agent } else { Kind::Person };
        directory.add_principal(Principal::new(id.try_into()?, kind, token, key, limits));
    }
    let channels = sqlx::query_as::<_, (String, String)>("SELECT id, members FROM channels");
    for (id, members) in channels.fetch_all(readers).await? {
        directory.add_channel(id.try_into()?, Arc::new(serde_json::from_str(&members)?));
    }
    Ok(directory)
}

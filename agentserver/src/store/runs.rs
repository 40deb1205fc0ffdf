//! Stored runs: their states, and the patches that build their content.

use agentwire::{ChannelId, Message, PrincipalId, Run, RunId, RunState, RunUpdate, ThreadId};
use json_patch::{Patch, PatchOperation};
use serde_json::Value;
use sqlx::{Any, Executor};

use super::Batch;
use crate::app::random;
use crate::gateway::News;
use crate::refusal::{Refusal, Result};

const MAX_OPERATIONS: usize = 64;
const LARGEST_CONTENT: usize = 256 * 1024;
const DEEPEST_CONTENT: usize = 32;

pub struct StoredRun {
    pub run: Run,
    pub agent: PrincipalId,
    pub channel: ChannelId,
    pub thread: ThreadId,
}

impl StoredRun {
    pub fn owned_by(self, agent: &PrincipalId) -> Result<Self> {
        if self.agent != *agent {
            return Err(Refusal::forbidden(format!("run {} is not {agent}'s", self.run.run_id)));
        }
        Ok(self)
    }
}

pub async fn read(database: impl Executor<'_, Database = Any>, id: &RunId) -> Result<StoredRun> {
    let query = sqlx::query_as::<_, (String, String, String, String, i64, String)>(
        "SELECT agent_id, channel_id, thread_id, state, version, content FROM runs WHERE id = $1",
    );
    let row = query.bind(id.as_str()).fetch_optional(database).await?;
    let (agent, channel, thread, state, version, content) =
        row.ok_or_else(|| Refusal::not_found(format!("there is no run {id}")))?;
    Ok(StoredRun {
        run: Run {
            run_id: id.clone(),
            state: serde_json::from_value(state.into())?,
            version: version.cast_unsigned(),
            content: serde_json::from_str(&content)?,
        },
        agent: agent.try_into()?,
        channel: channel.try_into()?,
        thread: thread.try_into()?,
    })
}

pub async fn queue(batch: &mut Batch, agent: &PrincipalId, message: &Message) -> Result<RunId> {
    let id = RunId::try_from(format!("run_{}", random()))?;
    sqlx::query("INSERT INTO runs VALUES ($1, $2, $3, $4, 'queued', 0, '{}')")
        .bind(id.as_str())
        .bind(agent.as_str())
        .bind(message.channel_id.as_str())
        .bind(message.thread_id.as_str())
        .execute(&mut batch.connection)
        .await?;
    Ok(id)
}

pub async fn advance(
    batch: &mut Batch,
    agent: PrincipalId,
    id: RunId,
    from: RunState,
    to: RunState,
) -> Result<Run> {
    let run = Run { state: to, ..changeable(batch, &agent, &id, from).await? };
    save(batch, &run).await?;
    Ok(run)
}

pub async fn patch(batch: &mut Batch, agent: PrincipalId, update: RunUpdate) -> Result<()> {
    let RunUpdate { run_id, base_version, ops } = update;
    let mut run = changeable(batch, &agent, &run_id, RunState::Running).await?;
    if run.version != base_version {
        let at = run.version;
        return Err(Refusal::conflict(format!("run {run_id} is at {at}, not {base_version}")));
    }
    apply(&mut run.content, &ops)
        .map_err(|error| Refusal::invalid(format!("cannot patch run {run_id}: {error}")))?;
    run.version += 1;
    save(batch, &run).await?;
    batch.news.push(News::Patch { run, ops });
    Ok(())
}

async fn changeable(
    batch: &mut Batch,
    agent: &PrincipalId,
    id: &RunId,
    state: RunState,
) -> Result<Run> {
    let run = read(&mut batch.connection, id).await?.owned_by(agent)?.run;
    if run.state != state {
        let (is, wanted) = (run.state.as_str(), state.as_str());
        return Err(Refusal::conflict(format!("run {id} is {is}, not {wanted}")));
    }
    Ok(run)
}

async fn save(batch: &mut Batch, run: &Run) -> Result<()> {
    sqlx::query("UPDATE runs SET state = $1, version = $2, content = $3 WHERE id = $4")
        .bind(run.state.as_str())
        .bind(run.version.cast_signed())
        .bind(run.content.to_string())
        .bind(run.run_id.as_str())
        .execute(&mut batch.connection)
        .await?;
    Ok(())
}

fn apply(content: &mut Value, ops: &Patch) -> anyhow::Result<()> {
    anyhow::ensure!(ops.len() <= MAX_OPERATIONS, "it has over {MAX_OPERATIONS} operations");
    // A copy can double the content, so the limits are checked after each one.
    for stretch in ops.split_inclusive(|op| matches!(op, PatchOperation::Copy(_))) {
        json_patch::patch(content, stretch)?;
        anyhow::ensure!(
            is_within(content, DEEPEST_CONTENT) && content.to_string().len() <= LARGEST_CONTENT,
            "the content would pass {LARGEST_CONTENT} bytes or {DEEPEST_CONTENT} levels"
        );
    }
    Ok(())
}

fn is_within(value: &Value, levels: usize) -> bool {
    let fits = |child| levels > 0 && is_within(child, levels - 1);
    match value {
        Value::Array(items) => items.iter().all(fits),
        Value::Object(fields) => fields.values().all(fits),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_that_doubles_the_content_over_and_over_is_refused() {
        let copy = |n| json!({"op": "copy", "from": "", "path": format!("/{n}")});
        let ops = serde_json::from_value((0..MAX_OPERATIONS).map(copy).collect()).unwrap();
        let error = apply(&mut json!({}), &ops).unwrap_err();
        assert!(error.to_string().contains("would pass"), "{error}");
    }
}

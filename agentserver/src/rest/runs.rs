//! Calls on a run.

use std::sync::Arc;

use agentwire::{Context, FinishRun, PrincipalId, Run, RunId, RunState, StartRun};
use axum::Json;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;

use super::Shared;
use super::extract::{Body, Caller};
use crate::app::App;
use crate::refusal::{Refusal, Result};
use crate::store::{messages, runs};

/// A call that names a run, from a caller within its runtime limit.
pub struct RunCall {
    caller: PrincipalId,
    run: RunId,
}

impl FromRequestParts<Arc<App>> for RunCall {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let Caller(caller) = Caller::from_request_parts(parts, app).await?;
        caller.runtime.take()?;
        let Path(run) = Path::from_request_parts(parts, app).await.map_err(Refusal::invalid)?;
        Ok(Self { caller: caller.id.clone(), run })
    }
}

impl RunCall {
    async fn advance(self, app: &App, from: RunState, to: RunState) -> Result<Run> {
        let Self { caller, run } = self;
        app.store.write(move |batch| Box::pin(runs::advance(batch, caller, run, from, to))).await
    }
}

pub async fn read(State(app): Shared, call: RunCall) -> Result<Json<Run>> {
    let stored = runs::read(&app.store.readers, &call.run).await?;
    app.directory.members(&stored.channel, &call.caller)?;
    Ok(Json(stored.run))
}

pub async fn context(State(app): Shared, call: RunCall) -> Result<Json<Context>> {
    app.faults.before_context()?;
    let stored = runs::read(&app.store.readers, &call.run).await?.owned_by(&call.caller)?;
    let messages = messages::recent(&app.store.readers, &stored.channel, &stored.thread).await?;
    Ok(Json(Context { messages }))
}

pub async fn start(
    State(app): Shared,
    call: RunCall,
    Body(StartRun { token }): Body<StartRun>,
) -> Result<Json<Run>> {
    app.issuer.redeem(&token, &call.caller, &call.run)?;
    call.advance(&app, RunState::Queued, RunState::Running).await.map(Json)
}

pub async fn finish(
    State(app): Shared,
    call: RunCall,
    Body(FinishRun { state }): Body<FinishRun>,
) -> Result<Json<Run>> {
    if matches!(state, RunState::Queued | RunState::Running) {
        return Err(Refusal::invalid("state must be completed, failed or cancelled"));
    }
    let run = call.advance(&app, RunState::Running, app.faults.state_to_store(state)).await?;
    Ok(Json(Run { state, ..run }))
}

//! The REST API.

mod chat;
mod extract;
mod runs;

use std::sync::Arc;

use agentwire::{Clock, DatabaseInfo, Jwks, Settings, SettingsReport, path};
use axum::extract::{DefaultBodyLimit, State};
use axum::routing::{get, post};
use axum::{Json, Router};

use crate::app::App;
use crate::gateway;
use crate::refusal::{Refusal, Result};
use extract::Caller;
pub use extract::check_text;

const LARGEST_BODY: usize = 1024 * 1024;

type Shared = State<Arc<App>>;

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route(path::READY, get("ready\n"))
        .route(path::JWKS, get(jwks))
        .route(path::SETTINGS, get(settings))
        .route(path::CLOCK, get(clock))
        .route(path::DATABASE, get(database))
        .route(path::PEOPLE, post(chat::register_person))
        .route(path::AGENTS, post(chat::register_agent))
        .route(path::CHANNELS, post(chat::create_channel))
        .route(path::MESSAGES, post(chat::post_message))
        .route(path::RUN, get(runs::read))
        .route(path::RUN_CONTEXT, get(runs::context))
        .route(path::RUN_START, post(runs::start))
        .route(path::RUN_FINISH, post(runs::finish))
        .route(path::GATEWAY, get(gateway::upgrade))
        .fallback(async || Refusal::not_found("there is no such path"))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(app)
}

async fn jwks(State(app): Shared) -> Json<Jwks> {
    Json(app.issuer.jwks())
}

async fn settings(State(app): Shared, _: Caller) -> Json<SettingsReport> {
    Json(SettingsReport { defaults: Settings::default(), effective: app.settings.clone() })
}

async fn clock(State(app): Shared, _: Caller) -> Result<Json<Clock>> {
    let now = app.store.write(|batch| Box::pin(async { Ok(batch.now) })).await?;
    Ok(Json(Clock { now, resolution_us: app.store.engine.clock_resolution_us() }))
}

async fn database(State(app): Shared, _: Caller) -> Result<Json<DatabaseInfo>> {
    let engine = app.store.engine;
    app.store.write(move |batch| Box::pin(engine.describe(&mut batch.connection))).await.map(Json)
}

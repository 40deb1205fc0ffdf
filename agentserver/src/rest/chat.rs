//! Calls that make principals, channels and messages.

use agentwire::{Channel, ChannelId, Credentials, NewChannel, NewMessage, Posted, Registration};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;

use super::Shared;
use super::extract::{Body, Caller, ProvenKey, check_text};
use crate::app::{App, random};
use crate::auth::{Kind, Members, Principal, digest};
use crate::refusal::{Refusal, Result};
use crate::store::{messages, principals};

const LONGEST_NAME: usize = 100;
const LONGEST_TEXT: usize = 4_000;

type Created<T> = Result<(StatusCode, Json<T>)>;

pub async fn register_person(
    State(app): Shared,
    key: ProvenKey,
    Body(registration): Body<Registration>,
) -> Created<Credentials> {
    register(&app, Kind::Person, key, registration.name).await
}

pub async fn register_agent(
    State(app): Shared,
    key: ProvenKey,
    Body(registration): Body<Registration>,
) -> Created<Credentials> {
    register(&app, Kind::Agent, key, registration.name).await
}

async fn register(app: &App, kind: Kind, key: ProvenKey, name: String) -> Created<Credentials> {
    app.registrations.take()?;
    check_text("name", &name, LONGEST_NAME)?;
    let id = format!("{}_{}", kind.as_str(), random()).try_into()?;
    let token = random() + &random();
    let principal = Principal::new(id, kind, digest(&token), key.0, &app.settings);
    let stored = principal.clone();
    app.store.write(|batch| Box::pin(principals::add(batch, stored, name))).await?;
    app.directory.add_principal(principal.clone());
    Ok((StatusCode::CREATED, Json(Credentials { id: principal.id.clone(), token })))
}

pub async fn create_channel(
    State(app): Shared,
    Caller(caller): Caller,
    Body(NewChannel { name, members }): Body<NewChannel>,
) -> Created<Channel> {
    caller.creations.take()?;
    check_text("name", &name, LONGEST_NAME)?;
    if let Some(unknown) = members.iter().find(|id| app.directory.kind(id).is_none()) {
        return Err(Refusal::not_found(format!("there is no principal {unknown}")));
    }
    let members = Members::new(members.into_iter().chain([caller.id.clone()]).collect());
    let channel_id = ChannelId::try_from(format!("channel_{}", random()))?;
    let (id, stored) = (channel_id.clone(), members.clone());
    app.store.write(|batch| Box::pin(principals::add_channel(batch, id, name, stored))).await?;
    app.directory.add_channel(channel_id.clone(), members);
    Ok((StatusCode::CREATED, Json(Channel { channel_id })))
}

pub async fn post_message(
    State(app): Shared,
    Caller(caller): Caller,
    Body(new): Body<NewMessage>,
) -> Created<Posted> {
    caller.messages.take()?;
    check_text("text", &new.text, LONGEST_TEXT)?;
    let members = app.directory.members(&new.channel_id, &caller.id)?;
    if let Some(agent) = &new.mention {
        caller.triggers.take()?;
        if !members.contains(agent) || app.directory.kind(agent) != Some(Kind::Agent) {
            let channel = &new.channel_id;
            return Err(Refusal::not_found(format!("channel {channel} has no agent {agent}")));
        }
    }
    app.faults.before_post()?;
    let author = caller.id.clone();
    let posted = app.store.write(|batch| Box::pin(messages::post(batch, author, new, members)));
    Ok((StatusCode::CREATED, Json(app.faults.after_post(posted.await?).await)))
}

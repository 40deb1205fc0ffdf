//! Reads callers and bodies from requests, refusing in the API's own form.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use crate::app::App;
use crate::auth::{Presented, Principal};
use crate::refusal::{Refusal, Result};

/// A principal who showed a token and a proof made with its key.
pub struct Caller(pub Arc<Principal>);

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        app.directory.authenticate(&app.proofs, &presented(parts)?).map(Self)
    }
}

/// The thumbprint of the key that made a request's proof.
pub struct ProvenKey(pub String);

impl FromRequestParts<Arc<App>> for ProvenKey {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        app.proofs.check(&presented(parts)?).map(Self)
    }
}

fn presented(parts: &Parts) -> Result<Presented<'_>> {
    let mut proofs = parts.headers.get_all("dpop").iter().map(|value| value.to_str());
    let (Some(Ok(proof)), None) = (proofs.next(), proofs.next()) else {
        return Err(Refusal::bad_proof("send exactly one DPoP header"));
    };
    let token = parts.headers.get(AUTHORIZATION).and_then(|value| {
        let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("dpop").then_some(token)
    });
    Ok(Presented {
        proof,
        method: parts.method.as_str(),
        path: parts.uri.path(),
        token,
        nonce: None,
    })
}

pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        match Json::from_request(request, state).await {
            Ok(Json(body)) => Ok(Self(body)),
            Err(rejection) => Err(Refusal::invalid(rejection.body_text())),
        }
    }
}

/// PostgreSQL cannot store NUL, and a statement that fails would take its whole batch with it.
pub fn check_text(field: &str, text: &str, longest: usize) -> Result<()> {
    if text.is_empty() || text.len() > longest || text.contains('\0') {
        return Err(Refusal::invalid(format!("{field} must be 1 to {longest} bytes, without NUL")));
    }
    Ok(())
}

//! The server's ways of saying no, over REST and on the gateway alike.

use agentwire::{InvalidId, Problem};
use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", problem.message)]
pub struct Refusal {
    pub status: StatusCode,
    pub problem: Problem,
}

impl Refusal {
    pub fn new(status: StatusCode, code: &str, message: impl ToString) -> Self {
        Self { status, problem: Problem { code: code.to_owned(), message: message.to_string() } }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub fn bad_proof(message: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "invalid_dpop_proof", message)
    }

    pub fn bad_token(message: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "invalid_token", message)
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    pub fn conflict(message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, "conflict", message)
    }

    pub fn rate_limited(key: &str) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, Problem::RATE_LIMITED, format!("over {key}"))
    }

    /// The cause goes to the log, not to the client.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        eprintln!("error: {cause}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", "the server failed; see its log")
    }
}

macro_rules! internal {
    ($($error:ty),*) => {$(
        impl From<$error> for Refusal {
            fn from(error: $error) -> Self {
                Self::internal(error)
            }
        }
    )*};
}

internal!(sqlx::Error, serde_json::Error, jsonwebtoken::errors::Error, InvalidId);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED).then(|| {
            let value = format!("DPoP error=\"{}\", algs=\"ES256\"", self.problem.code);
            [(header::WWW_AUTHENTICATE, value)]
        });
        (self.status, challenge, Json(self.problem)).into_response()
    }
}

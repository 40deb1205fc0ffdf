//! A server's address, from which requests are made, and calls that are not measured.

use std::time::Duration;

use super::origin::split_target;
use super::{Browser, Place, Request, Response, Scope};
use crate::{Arrival, Context, Result};

const SET_UP_TIMEOUT: Duration = Duration::from_secs(30);

/// A server's base URL, with any headers, credentials and trust that all its requests share.
#[derive(Clone, Debug)]
pub struct Endpoint {
    prototype: Request,
    /// The base URL's own path, without a slash at its end.
    prefix: String,
}

impl Endpoint {
    /// The server at this base URL.
    pub fn new(url: &str) -> Self {
        let prototype = Request::get(url);
        let expanded = prototype.0.uri.as_ref().map(http::Uri::path);
        let prefix = expanded.unwrap_or(split_target(url).1).trim_end_matches('/').to_owned();
        Self { prototype, prefix }
    }

    /// The same server, where each request starts as `change` leaves it:
    /// `shop.with(|request| request.bearer(&token))`.
    #[must_use]
    pub fn with(&self, change: impl FnOnce(Request) -> Request) -> Self {
        Self { prototype: change(self.prototype.clone()), prefix: self.prefix.clone() }
    }

    /// A request with any method.
    pub fn request(&self, method: &str, path: &str) -> Request {
        let target =
            [self.prefix.as_str(), if path.starts_with('/') { "" } else { "/" }, path].concat();
        self.prototype.clone().edit(|parts| {
            parts.websocket = false;
            parts.aim(method, &target, &target[self.prefix.len()..])
        })
    }

    /// A `GET` request.
    pub fn get(&self, path: &str) -> Request {
        self.request("GET", path)
    }

    /// A `POST` request.
    pub fn post(&self, path: &str) -> Request {
        self.request("POST", path)
    }

    /// A WebSocket's opening request.
    pub fn ws(&self, path: &str) -> Request {
        self.get(path).edit(|parts| {
            parts.websocket = true;
            Ok(())
        })
    }

    /// The whole `http` or `https` URL of a path.
    pub fn url(&self, path: &str) -> String {
        self.prototype.0.origin.url(&[&self.prefix, path].concat())
    }

    pub(crate) fn vet(&self) -> Result<()> {
        self.get("/").vet(Place::Step, None)
    }

    pub(crate) async fn accepts_connections(&self) -> Result<()> {
        Ok(self.prototype.0.origin.connect().await.map(drop)?)
    }
}

impl Request {
    /// Sends the request once, outside any load and unmeasured, as for seeding or logging in.
    /// An answer that fails its status or checks is an error.
    pub async fn fetch(&self) -> Result<Response> {
        self.vet(Place::Step, None)?;
        if self.is_streamed() {
            crate::refuse!("`{}` is sent outside a load, where events are not read", self.name());
        }
        let judged = async {
            let rendered = self.render(&Scope::of(&Arrival::lone(), None))?;
            let mut browser = Browser::default();
            let call = tokio::time::timeout(SET_UP_TIMEOUT, browser.converse(self, rendered, true));
            call.await.with_context(|| format!("no answer within {SET_UP_TIMEOUT:?}"))??;
            let response = browser.latest.response;
            self.judge(&response).map_err(|failure| response.explain(failure, []))?;
            Result::<_>::Ok(response)
        };
        judged.await.with_context(|| self.name().to_owned())
    }
}

//! One user's cookies.

use cookie_store::CookieStore;
use http::header::SET_COOKIE;
use url::Url;

use super::{Rendered, Request, Response};
use crate::secrets::{Source, keep_named};

const MAX_COOKIES: usize = 200;

#[derive(Default)]
pub(super) struct CookieJar(CookieStore);

fn url(request: &Request, rendered: &Rendered) -> Option<Url> {
    Url::parse(&request.0.origin.url(rendered.message(request).path())).ok()
}

impl CookieJar {
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter_any().map(|cookie| cookie.name_value())
    }

    /// Adds the cookies that belong to a request to any that it was written with.
    pub fn add_to(&self, request: &Request, rendered: &mut Rendered) {
        let Some(url) = url(request, rendered) else { return };
        let stored =
            self.0.get_request_values(&url).map(|(name, value)| [name, "=", value].concat());
        let stored = Vec::from_iter(stored.map(String::into_bytes));
        if !stored.is_empty() {
            let message = rendered.message_mut(request);
            let written = message.header("cookie").map(Vec::from);
            let all = Vec::from_iter(written.into_iter().chain(stored));
            message.set_header("cookie", &all.join(&b"; "[..]));
        }
    }

    /// Keeps the cookies that a response sets.
    pub fn keep(&mut self, request: &Request, rendered: &Rendered, response: &Response) {
        let Some(url) = url(request, rendered) else { return };
        let cookies = response.headers.get_all(SET_COOKIE);
        for cookie in cookies.iter().filter_map(|value| value.to_str().ok()) {
            if let Some((name, value)) = cookie.split(';').next().and_then(|it| it.split_once('='))
            {
                keep_named(name, value, Source::Step);
            }
            // A browser also passes over a cookie that it cannot read, or that has expired.
            if self.0.iter_any().count() < MAX_COOKIES {
                let _ = self.0.parse(cookie, &url);
            }
        }
    }
}

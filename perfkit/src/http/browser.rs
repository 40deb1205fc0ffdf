//! One user's connections and cookies.

use std::sync::Arc;
use std::time::Instant;

use cookie_store::CookieStore;
use http::HeaderValue;
use http::header::{COOKIE, SET_COOKIE};
use url::Url;

use super::connection::{Connection, broken};
use super::origin::Origin;
use super::{Rendered, Request, Response, Stopwatch, events};
use crate::Failure;
use crate::load::Traffic;
use crate::report::units::nanos;

const MOST_IDLE: usize = 16;
const MOST_COOKIES: usize = 200;

#[derive(Default)]
pub(crate) struct Browser {
    /// A connection leaves this list while it is in use, so a request that is given up closes it.
    idle: Vec<(Arc<Origin>, Box<Connection>)>,
    cookies: Option<Box<CookieStore>>,
    /// Set before each request whose answer is read as events.
    pub stopwatch: Option<Box<Stopwatch>>,
    pub latest: Latest,
}

/// The latest request's answer and traffic. They are written in place, since handing them back
/// through each future would copy them each time.
#[derive(Default)]
pub(crate) struct Latest {
    pub response: Response,
    pub traffic: Traffic,
}

impl Browser {
    #[inline]
    pub fn forget_cookies(&mut self) {
        self.cookies = None;
    }

    pub fn cookie_values(&self) -> impl Iterator<Item = &str> {
        self.cookies.iter().flat_map(|jar| jar.iter_any()).map(|cookie| cookie.value())
    }

    /// Sends a request with the user's cookies and, if the server demands a DPoP nonce, once more.
    /// `in_flow` keeps the answer's body and cookies.
    pub async fn converse(
        &mut self,
        request: &Request,
        mut rendered: Rendered,
        in_flow: bool,
    ) -> Result<(), Failure> {
        let parts = &*request.0;
        let uri = in_flow.then(|| rendered.head.uri.clone());
        let url = || Url::parse(&parts.origin.url(uri.as_ref()?.path())).ok();
        if let Some(jar) = &self.cookies
            && let Some(url) = url()
        {
            add_cookies(jar, &url, &mut rendered);
        }
        let mut spare = parts.dpop.as_ref().map(|_| rendered.clone());
        loop {
            self.send(request, rendered, in_flow).await?;
            let Latest { response, traffic } = &mut self.latest;
            let has_nonce = parts.dpop.as_ref().is_some_and(|dpop| dpop.learn(&response.headers));
            let Some(again) = spare.take().filter(|_| has_nonce && response.demands_nonce()) else {
                break;
            };
            (rendered, traffic.challenged, traffic.ended) = (again, true, None);
            request.sign(&mut rendered).map_err(Failure::of_step)?;
        }
        if in_flow
            && self.latest.response.headers.contains_key(SET_COOKIE)
            && let Some(url) = url()
        {
            self.keep_cookies(&url);
        }
        Ok(())
    }

    /// Sends a request as it is, and reads its answer. `in_flow` keeps the answer's body.
    #[inline]
    pub async fn send(
        &mut self,
        request: &Request,
        rendered: Rendered,
        in_flow: bool,
    ) -> Result<(), Failure> {
        let parts = &*request.0;
        let keep = in_flow || !parts.checks.is_empty() || parts.results.is_some();
        if in_flow || parts.uri.is_none() || !parts.header_templates.is_empty() {
            rendered.hide_from_logs();
        }
        self.latest.response.clear();
        if parts.http2 || request.is_streamed() {
            let (traffic, stopwatch) = (&mut self.latest.traffic, self.stopwatch.as_deref());
            self.latest.response =
                Box::pin(events::exchange(request, rendered, keep, traffic, stopwatch)).await?;
            return Ok(());
        }
        let origin = &request.0.origin;
        let known =
            self.idle.iter().position(|(known, _)| Arc::ptr_eq(known, origin) || known == origin);
        let mut link = known.map(|index| self.idle.swap_remove(index));
        if let Some((_, connection)) = &mut link
            && !connection.is_usable()
        {
            link = None;
        }
        let mut link = match link {
            Some(link) => link,
            None => {
                let began = Instant::now();
                // Boxed, since its TLS state would make every request's future kilobytes larger.
                let connection = Box::pin(Connection::open(origin, &rendered)).await?;
                self.latest.traffic.wait += nanos(began.elapsed());
                (origin.clone(), connection)
            }
        };
        link.1.exchange(request, rendered, keep, &mut self.latest).await.map_err(broken)?;
        link.1.rest();
        if self.idle.len() < MOST_IDLE {
            self.idle.push(link);
        }
        Ok(())
    }

    fn keep_cookies(&mut self, url: &Url) {
        let response = &self.latest.response;
        let jar = self.cookies.get_or_insert_default();
        for cookie in
            response.headers.get_all(SET_COOKIE).iter().filter_map(|value| value.to_str().ok())
        {
            // A browser also passes over a cookie that it cannot read, or that has expired.
            if jar.iter_any().count() < MOST_COOKIES {
                let _ = jar.parse(cookie, url);
            }
        }
    }
}

fn add_cookies(jar: &CookieStore, url: &Url, rendered: &mut Rendered) {
    let headers = &mut rendered.head.headers;
    let written = headers.get(COOKIE).and_then(|value| value.to_str().ok()).map(str::to_owned);
    let stored = jar.get_request_values(url).map(|(name, value)| [name, "=", value].concat());
    let all = written.into_iter().chain(stored).collect::<Vec<_>>().join("; ");
    if let (false, Ok(value)) = (all.is_empty(), HeaderValue::try_from(all)) {
        headers.insert(COOKIE, value);
    }
}

//! Checks a request before the load, and fills it in for each arrival.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderName, HeaderValue, Uri};
use http_body_util::Full;

use super::{Place, Request, Scope, Template, spare_headers};
use crate::load::Query;
use crate::report::record::Class;
use crate::{Arrival, Data, Failure, Result, refuse, secrets, sent_words};

const DPOP: HeaderName = HeaderName::from_static("dpop");

/// A request that is ready to send. It is boxed because it is handed through several futures,
/// each of which would copy it.
#[derive(Clone)]
pub struct Rendered(Box<Message>);

#[derive(Clone)]
pub struct Message {
    pub(super) head: http::request::Parts,
    pub(super) body: Bytes,
}

impl Deref for Rendered {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.0
    }
}

impl DerefMut for Rendered {
    fn deref_mut(&mut self) -> &mut Message {
        &mut self.0
    }
}

impl Rendered {
    #[inline]
    pub(super) fn into_http(self) -> http::Request<Full<Bytes>> {
        http::Request::from_parts(self.0.head, Full::new(self.0.body))
    }

    pub(super) fn target(&self) -> &str {
        self.head.uri.path_and_query().map_or("/", |target| target.as_str())
    }

    /// What it asks: its target and body, but for the arrival's own id.
    pub(crate) fn query(&self, arrival: &Arrival) -> Query {
        let (id, body) = (arrival.id(), String::from_utf8_lossy(&self.body));
        Query::of([self.target(), &body].map(|text| text.replace(&id, "")))
    }

    /// For a request whose secrets are not those of the first one.
    #[inline]
    pub(super) fn hide_from_logs(&self) {
        if sent_words::are_wanted() {
            self.secrets().for_each(sent_words::keep);
        }
    }

    /// Its query values and header values.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        let pairs = self.head.uri.query().into_iter().flat_map(|query| query.split('&'));
        let query = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let public =
            |name: &HeaderName| [HOST, USER_AGENT, CONTENT_TYPE, ACCEPT, DPOP].contains(name);
        let headers = self.head.headers.iter().filter(move |(name, _)| !public(name));
        query.chain(headers.filter_map(|(_, value)| str::from_utf8(value.as_bytes()).ok()))
    }
}

impl Request {
    fn templates(&self) -> impl Iterator<Item = &Template> {
        let headers = self.0.header_templates.iter().map(|(_, template)| template);
        headers.chain([&self.0.target]).chain(&self.0.body_template)
    }

    #[inline]
    pub(crate) fn has_dpop(&self) -> bool {
        self.0.dpop.is_some()
    }

    pub(crate) fn has_id(&self) -> bool {
        self.templates().any(Template::has_id)
    }

    /// The request, or the first mistake made in building it.
    pub fn checked(self) -> Result<Self> {
        self.0.mistake.clone().map_or(Ok(self), |mistake| Err(mistake.into()))
    }

    /// Whether its URL is a `ws://` or `wss://` one.
    pub fn is_websocket(&self) -> bool {
        self.0.websocket
    }

    /// Refuses a request that cannot be sent from this place, and learns its secrets.
    pub(crate) fn vet(&self, place: Place, data: Option<&Data>) -> Result<()> {
        if let Some(mistake) = &self.0.mistake {
            return Err(mistake.clone().into());
        }
        if self.is_websocket() && place != Place::Subscription {
            refuse!(
                "`{self}` is a WebSocket's URL, which takes a subscription, and frames to publish"
            );
        }
        self.templates().try_for_each(|template| template.check(place, data))?;
        // The system's certificates are read now, and not in the first sample.
        self.0.origin.trust();
        if self.0.origin.secure {
            crate::crypto::check_cpu()?;
        }
        if let Some(data) = data {
            self.vet_rows(data)?;
        }
        let first = self.render(&Scope::of(&Arrival::lone(), data)).map_err(crate::refusal)?;
        first.secrets().for_each(secrets::keep);
        Ok(())
    }

    fn vet_rows(&self, data: &Data) -> Result<()> {
        for (header, template) in &self.0.header_templates {
            for name in template.columns() {
                let column = data.column(name)?;
                for (row, value) in (0..data.rows()).map(|row| (row, data.cell(row as u64, column)))
                {
                    if value.contains(|c: char| c.is_ascii_control() && c != '\t') {
                        let (file, row) = (data.name(), row + 1);
                        refuse!(
                            "{file}, data row {row}: `{name}` holds a line break, so it cannot go in the header `{header}`"
                        );
                    }
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn render(&self, scope: &Scope<'_>) -> Result<Rendered, Failure> {
        self.fill(scope)
            .map_err(|error| Failure { refused: true, ..Failure::new(Class::Check, error) })
    }

    fn fill(&self, scope: &Scope<'_>) -> Result<Rendered> {
        let parts = &*self.0;
        if let Some(mistake) = &parts.mistake {
            return Err(mistake.clone().into());
        }
        let (uri, headers, body) = match parts.lasting.get() {
            Some(lasting) => (&lasting.uri, &lasting.headers, &lasting.body),
            None => (&parts.uri, &parts.headers, &parts.body),
        };
        let (mut head, ()) = http::Request::new(()).into_parts();
        head.method = parts.method.clone();
        head.uri = match uri {
            Some(uri) => uri.clone(),
            None => Uri::from_maybe_shared(Bytes::from(parts.target.render(scope)?))?,
        };
        head.headers = spare_headers::take();
        for (name, value) in headers {
            head.headers.append(name, value.clone());
        }
        for (name, template) in &parts.header_templates {
            let value = HeaderValue::from_maybe_shared(Bytes::from(template.render(scope)?));
            head.headers.insert(
                name,
                value
                    .map_err(|_| crate::anyhow!("the header `{name}` holds a control character"))?,
            );
        }
        let body = match &parts.body_template {
            Some(template) => template.render(scope)?.into(),
            None => body.clone(),
        };
        // hyper leaves the length out of an empty body, and some servers then refuse a POST.
        if body.is_empty()
            && matches!(parts.method, http::Method::POST | http::Method::PUT | http::Method::PATCH)
        {
            head.headers.insert(http::header::CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        let mut rendered = Rendered(Box::new(Message { head, body }));
        self.sign(&mut rendered)?;
        Ok(rendered)
    }

    /// Gives it a fresh DPoP proof, if it takes one.
    pub(super) fn sign(&self, rendered: &mut Rendered) -> Result<()> {
        if let Some(dpop) = &self.0.dpop {
            let proof = dpop.proof(
                self.0.method.as_str(),
                &self.0.origin.url(rendered.head.uri.path()),
                None,
            )?;
            rendered.head.headers.insert(DPOP, HeaderValue::from_maybe_shared(Bytes::from(proof))?);
        }
        Ok(())
    }
}

//! One user's cookies.

use std::cmp::Reverse;

use cookie_store::{CookieError, CookieStore, StoreAction};
use http::header::SET_COOKIE;
use url::Url;

use super::{Rendered, Request, Response};
use crate::secrets::{Source, keep_named};

const MAX_COOKIES: usize = 200;
/// The store takes text, but a cookie is bytes. One that is not UTF-8 is kept as this private-use
/// character plus the byte.
const RAW_BYTE: u32 = 0x10_fe00;

#[derive(Default)]
pub(super) struct CookieJar {
    store: CookieStore,
    /// The host and name of each cookie that a server has deleted.
    deleted: Vec<(String, String)>,
}

/// The URL that a request's cookies belong to, whose host is the one in its `Host` header.
fn url(request: &Request, rendered: &Rendered) -> Option<Url> {
    let (message, origin) = (rendered.message(request), &request.0.origin);
    let host = message.header("host").and_then(|host| str::from_utf8(host).ok());
    let scheme = if origin.secure { "https://" } else { "http://" };
    let named = host.and_then(|host| Url::parse(&[scheme, host, message.path()].concat()).ok());
    named.or_else(|| Url::parse(&origin.url(message.path())).ok())
}

fn to_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().flat_map(|b| char::from_u32(RAW_BYTE + u32::from(*b))));
    }
    text
}

fn to_bytes(text: String) -> Vec<u8> {
    if text.is_ascii() {
        return text.into_bytes();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match u8::try_from(u32::from(c).wrapping_sub(RAW_BYTE)) {
            // An ASCII byte is never kept so, and must not be made to order: it could end the header.
            Ok(byte @ 0x80..) => bytes.push(byte),
            _ => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

fn name_of(cookie: &str) -> &str {
    cookie.split('=').next().unwrap_or_default().trim()
}

impl CookieJar {
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.store.iter_any().map(|cookie| cookie.name_value())
    }

    /// Adds the cookies that belong to a request. Of those that it was written with, it keeps the
    /// ones that the server has not set or deleted since.
    pub fn add_to(&self, request: &Request, rendered: &mut Rendered) {
        let Some(url) = url(request, rendered) else { return };
        let mut stored = self.store.matches(&url);
        let written = rendered.message(request).header("cookie").map(to_text);
        if stored.is_empty() && (written.is_none() || self.deleted.is_empty()) {
            return;
        }
        // Servers take the first of two cookies of one name (RFC 6265, 5.4).
        stored.sort_by_key(|cookie| Reverse(cookie.path.len()));
        let is_outdated = |name: &str| {
            stored.iter().any(|cookie| cookie.name() == name)
                || self.deleted.iter().any(|(host, n)| n == name && url.host_str() == Some(host))
        };
        let written = written.iter().flat_map(|header| header.split(';')).map(str::trim);
        let written = written.filter(|cookie| !cookie.is_empty() && !is_outdated(name_of(cookie)));
        let pairs = stored.iter().map(|cookie| [cookie.name(), "=", cookie.value()].concat());
        let all = Vec::from_iter(written.map(str::to_owned).chain(pairs));
        rendered.message_mut(request).set_header("cookie", &to_bytes(all.join("; ")));
    }

    /// Keeps the cookies that a response sets.
    pub fn keep(&mut self, request: &Request, rendered: &Rendered, response: &Response) {
        let Some(url) = url(request, rendered) else { return };
        for cookie in response.headers.get_all(SET_COOKIE) {
            let cookie = to_text(cookie.as_bytes());
            if let Some((name, value)) = cookie.split(';').next().and_then(|it| it.split_once('='))
            {
                keep_named(name, value, Source::Step);
            }
            if self.store.iter_any().count() >= MAX_COOKIES {
                continue;
            }
            // A browser also passes over a cookie that it cannot read.
            if let Ok(StoreAction::ExpiredExisting) | Err(CookieError::Expired) =
                self.store.parse(&cookie, &url)
            {
                let gone = (url.host_str().unwrap_or_default().into(), name_of(&cookie).into());
                if self.deleted.len() < MAX_COOKIES && !self.deleted.contains(&gone) {
                    self.deleted.push(gone);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cookie_turns_into_a_line_break() {
        for cookie in [&b"J\xf6rg"[..], "x\u{10fe0d}\u{10fe0a}x-admin: 1".as_bytes()] {
            assert_eq!(super::to_bytes(super::to_text(cookie)), cookie);
        }
    }
}

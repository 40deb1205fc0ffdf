//! The fixed parts of a request that is sent again and again, in memory that is never freed.
//!
//! Each copy of a header or URL otherwise counts its references, in a place that all the threads
//! of a load would write to for each request.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};

use super::Request;

/// Beside the sending of a larger body, counting costs nothing.
const LARGEST_BODY: usize = 4 << 10;

#[derive(Clone)]
pub(super) struct Lasting {
    pub uri: Option<Uri>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

fn leak(bytes: impl AsRef<[u8]>) -> Bytes {
    Bytes::from_static(Box::leak(bytes.as_ref().into()))
}

impl Request {
    /// Call it once for each of a load's requests, and never for each arrival.
    pub(crate) fn make_lasting(&self) {
        const VALID: &str = "it is a copy of a valid one";
        let parts = &*self.0;
        let header = |(name, value): (&HeaderName, &HeaderValue)| {
            let name = HeaderName::from_static(name.to_string().leak());
            (name, HeaderValue::from_maybe_shared(leak(value)).expect(VALID))
        };
        let uri = |uri: &Uri| Uri::from_maybe_shared(leak(uri.to_string())).expect(VALID);
        parts.lasting.get_or_init(|| Lasting {
            uri: parts.uri.as_ref().map(uri),
            headers: parts.headers.iter().map(header).collect(),
            body: if parts.body.len() > LARGEST_BODY {
                parts.body.clone()
            } else {
                leak(&parts.body)
            },
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Arrival;
    use crate::http::Scope;

    fn sent(request: &Request) -> String {
        let rendered = request.render(&Scope::of(&Arrival::lone(), None)).unwrap();
        format!("{:?}", rendered.into_http())
    }

    #[test]
    fn it_sends_the_same_and_can_still_be_changed() {
        let request = Request::post("http://127.0.0.1:1//a b/é?q=1").body("text");
        let request = request.header("X-!#$%&'*+.^_`|~", "é");
        let before = sent(&request);
        request.make_lasting();
        assert_eq!(sent(&request), before);
        assert!(sent(&request.header("x-late", "1")).contains("x-late"));
    }
}

//! Where a request goes, and the byte stream to there.

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;

use base64::Engine;
use percent_encoding::percent_decode_str;
use rustc_hash::FxHashMap;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use url::Url;

use super::Trust;
use super::template::{environment, next_placeholder};
use crate::report::record::Class;
use crate::report::text::nearest;
use crate::secrets::mask_shapes;
use crate::{Failure, refuse, report};

const SCHEMES: [&str; 4] = ["http", "https", "ws", "wss"];

/// A TCP connection, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Origin {
    pub secure: bool,
    /// The host and port as the `Host` header has them.
    pub authority: String,
    host: String,
    port: u16,
    pub trust: Option<Trust>,
}

/// A URL as a user wrote it, taken apart.
pub(super) struct Address {
    pub origin: Origin,
    pub websocket: bool,
    /// An `Authorization` value, if the URL had a user or password.
    pub login: Option<String>,
    /// The path and query, still a template.
    pub target: String,
}

/// Splits a URL, or its template, where its path starts.
pub(super) fn split_target(url: &str) -> (&str, &str) {
    let after_scheme = url.find("://").map_or(0, |at| at + 3);
    url.split_at(
        url[after_scheme..].find(['/', '?', '#']).map_or(url.len(), |at| after_scheme + at),
    )
}

/// A URL that could not be read, without its secrets. Its password may hold any character, and is
/// often the very reason.
fn masked(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let (login, rest) = rest.rsplit_once('@').map_or(("", rest), |(_, rest)| ("***@", rest));
    let address = rest.split(['?', '#']).next().unwrap_or_default();
    mask_shapes(&[scheme, login, address].concat())
}

impl Address {
    pub fn parse(written: &str) -> report::Result<Self> {
        let mut text = written.trim().to_owned();
        // The environment may supply the origin, or the whole URL, and is then not escaped.
        for _ in 0..8 {
            let (start, target) = split_target(&text);
            let Some((before, name, after)) = next_placeholder(start) else { break };
            let Some(variable) = name.strip_prefix("env.") else {
                refuse!("`{{{{{name}}}}}` cannot be part of a URL's host, which must not change");
            };
            text = [before, &environment(variable)?, after, target].concat();
        }
        let (start, target) = split_target(&text);
        let shown = || masked(written);
        let Some((scheme, _)) = start.split_once("://") else {
            let bare = masked(&format!("http://{written}"));
            let hint = if start.contains('@') || !start.ends_with(':') {
                format!(", as in `{bare}`")
            } else {
                String::new()
            };
            refuse!("the URL must start with http://, https://, ws:// or wss://{hint}");
        };
        if !SCHEMES.contains(&scheme.to_lowercase().as_str()) {
            let near = nearest(scheme, SCHEMES).unwrap_or("http");
            refuse!("the URL `{}` has an unknown scheme; did you mean `{near}://`?", shown());
        }
        let url = Url::parse(start).map_err(|cause| {
            report::Error::new(format_args!("the URL `{}` is wrong: {cause}", shown()))
        })?;
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy();
        let login = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let password = decoded(url.password().unwrap_or_default());
            crate::secrets::keep(&password);
            let pair = format!("{}:{password}", decoded(url.username()));
            format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair))
        });
        let origin = Origin {
            secure: matches!(url.scheme(), "https" | "wss"),
            authority: url[url::Position::BeforeHost..url::Position::AfterPort].to_owned(),
            host: url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
            port: url.port_or_known_default().unwrap_or(80),
            trust: None,
        };
        Ok(Self {
            origin,
            websocket: url.scheme().starts_with("ws"),
            login,
            target: target.to_owned(),
        })
    }
}

thread_local! {
    /// A lookup for each connection would measure the resolver.
    static RESOLVED: RefCell<FxHashMap<(String, u16), Vec<SocketAddr>>> = RefCell::default();
}

impl Origin {
    /// The `http` or `https` URL of a path and query here.
    pub fn url(&self, target: &str) -> String {
        [if self.secure { "https://" } else { "http://" }, &self.authority, target].concat()
    }

    pub fn trust(&self) -> &Trust {
        self.trust.as_ref().unwrap_or_else(|| Trust::default_for(self.secure))
    }

    async fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        let key = (self.host.clone(), self.port);
        if let Some(known) = RESOLVED.with_borrow(|known| known.get(&key).cloned()) {
            return Ok(known);
        }
        let found: Vec<_> =
            tokio::net::lookup_host((self.host.as_str(), self.port)).await?.collect();
        RESOLVED.with_borrow_mut(|known| known.insert(key, found.clone()));
        Ok(found)
    }

    pub async fn connect(&self) -> Result<Box<dyn Stream>, Failure> {
        self.connect_for(false).await
    }

    /// Connects for HTTP/1.1 or for HTTP/2, to which a TLS server must agree.
    pub async fn connect_for(&self, http2: bool) -> Result<Box<dyn Stream>, Failure> {
        let tcp = async {
            let tcp = TcpStream::connect(&self.addresses().await?[..]).await?;
            tcp.set_nodelay(true).map(|()| tcp)
        };
        let tcp = tcp.await.map_err(|error| Failure::caused_by(Class::Connect, &error))?;
        if !self.secure {
            return Ok(Box::new(tcp));
        }
        let name = ServerName::try_from(self.host.clone())
            .map_err(|error| Failure::caused_by(Class::Tls, &error))?;
        let connector = tokio_rustls::TlsConnector::from(self.trust().0.clone());
        let offer = Vec::from_iter(http2.then(|| b"h2".to_vec()));
        let tls = connector.with_alpn(offer).connect(name, tcp).await;
        let tls = tls.map_err(|error| {
            let mut failure = Failure::caused_by(Class::Tls, &error);
            if failure.message.contains("UnknownIssuer") {
                failure.message += "; name its authority with `--ca` or `Trust`";
            }
            failure
        })?;
        if http2 && tls.get_ref().1.alpn_protocol().is_none() {
            return Err(Failure::new(Class::Tls, "the server does not offer HTTP/2"));
        }
        Ok(Box::new(tls))
    }
}

//! Opens WebSockets (RFC 6455). tungstenite frames them.

use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::http::{MAX_MESSAGE, Rendered};
use crate::net::Stream;
use crate::report::record::Class;
use crate::template::Place;
use crate::{Failure, Request, Response, Result};

/// tungstenite fills its read buffer with zeros before each read, so a large one is slow. It
/// grows for a larger frame, but asks for no more than this at a time.
const READ_BUFFER: usize = 512;

/// A client's WebSocket, with small buffers and Nagle's algorithm off: a `Stream` and a `Sink` of
/// [`Message`](crate::Message)s. A [`Socket`](crate::Socket) also says when each one arrived.
pub type WebSocket = WebSocketStream<Stream>;

impl Request {
    /// Opens a WebSocket at this request's URL, with its headers, credentials and trust.
    pub async fn connect(&self) -> Result<WebSocket> {
        Ok(open(self, self.render_outside_load(Place::Subscription)?).await?)
    }
}

pub(super) async fn open(request: &Request, rendered: Rendered) -> Result<WebSocket, Failure> {
    let key = generate_key();
    let headers = [
        ("connection", "Upgrade"),
        ("upgrade", "websocket"),
        ("sec-websocket-version", "13"),
        ("sec-websocket-key", &key),
    ];
    let (response, stream) = request.upgrade(rendered, &headers).await?;
    if let Some(fault) = fault_in(&response, &key) {
        return Err(Failure::new(Class::Reset, format_args!("the WebSocket handshake {fault}")));
    }
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER)
        .write_buffer_size(0)
        .max_message_size(Some(MAX_MESSAGE))
        .max_frame_size(Some(MAX_MESSAGE));
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await)
}

/// What is wrong with the server's half of the handshake, if anything (RFC 6455, 4.1).
fn fault_in(response: &Response, key: &str) -> Option<&'static str> {
    let names = |header, token: &str| {
        let mut tokens = response.header(header).into_iter().flat_map(|value| value.split(','));
        tokens.any(|given| given.trim().eq_ignore_ascii_case(token))
    };
    if !names("upgrade", "websocket") || !names("connection", "upgrade") {
        Some("was not confirmed by `Upgrade: websocket` and `Connection: Upgrade`")
    } else if response.header("sec-websocket-accept") != Some(&derive_accept_key(key.as_bytes())) {
        Some("has the wrong Sec-WebSocket-Accept")
    } else {
        None
    }
}

//! WebSocket clients.

use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Error};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use super::read_ahead::ReadAhead;
use super::{Place, Rendered, Request, Scope};
use crate::report::record::Class;
use crate::{Arrival, Failure, Result};

/// The largest message that a WebSocket or event stream may bring.
pub(crate) const LARGEST_FRAME: usize = 16 << 20;
/// tungstenite fills its read buffer with zeros before each read, so a large one is slow. It
/// grows for a larger frame, but asks for no more than this at a time.
const READ_BUFFER: usize = 512;

/// A client's WebSocket, with small buffers and Nagle's algorithm off: a `Stream` and a `Sink` of
/// [`Message`](crate::Message)s.
pub type WebSocket = WebSocketStream<ReadAhead>;

impl Request {
    /// Opens a WebSocket at this request's URL, with its headers, credentials and trust.
    pub async fn connect(&self) -> Result<WebSocket> {
        self.vet(Place::Subscription, None)?;
        let rendered = self.render(&Scope::of(&Arrival::lone(), None))?;
        Ok(open_socket(self, rendered).await?)
    }
}

pub(crate) async fn open_socket(
    request: &Request,
    mut rendered: Rendered,
) -> Result<WebSocket, Failure> {
    let mut opened = upgrade(request, &rendered).await?;
    if let (Err(Error::Http(answer)), Some(dpop)) = (&opened, &request.0.dpop)
        && dpop.learn(answer.headers())
    {
        request.sign(&mut rendered).map_err(Failure::of_step)?;
        opened = upgrade(request, &rendered).await?;
    }
    opened.map_err(|error| match error {
        Error::Http(answer) => {
            Failure::new(Class::Status, format_args!("answered {}", answer.status()))
        }
        error => Failure::caused_by(Class::Reset, &error),
    })
}

async fn upgrade(
    request: &Request,
    rendered: &Rendered,
) -> Result<tungstenite::Result<WebSocket>, Failure> {
    let origin = &request.0.origin;
    let stream = ReadAhead::new(origin.connect().await?);
    Ok(async {
        let mut opening =
            origin.url(rendered.target()).replacen("http", "ws", 1).into_client_request()?;
        opening.headers_mut().extend(rendered.head.headers.clone());
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER)
            .write_buffer_size(0)
            .max_message_size(Some(LARGEST_FRAME))
            .max_frame_size(Some(LARGEST_FRAME));
        Ok(client_async_with_config(opening, stream, Some(config)).await?.0)
    }
    .await)
}

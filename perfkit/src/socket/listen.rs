//! The one loop that listens to a socket.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::Socket;
use crate::engine::Deadline;
use crate::{Failure, Message, Receipt, Result};

/// How long a server may leave a message unread, or a closing handshake unanswered.
const PATIENCE: Duration = Duration::from_secs(10);

/// What a client makes of a socket's messages, and what it sends. It does no I/O of its own;
/// [`Socket::listen`] does that.
pub trait Listener {
    /// Takes a message, and adds any replies to `outgoing`. An error ends the listening.
    fn receive(
        &mut self,
        message: Message,
        receipt: Receipt,
        outgoing: &mut Vec<Message>,
    ) -> Result<()>;

    /// The next message to send unprompted, such as a heartbeat. `None` closes the socket.
    fn poll_send(&mut self, _: &mut Context<'_>) -> Poll<Result<Option<Message>>> {
        Poll::Pending
    }
}

impl Socket {
    /// Listens until the listener closes the socket, or with an error until anything else ends it.
    /// An error that came from the connection holds a [`Failure`].
    pub async fn listen(&mut self, listener: &mut impl Listener) -> Result<()> {
        let mut outgoing = Vec::new();
        while poll_fn(|context| self.poll_outgoing(listener, &mut outgoing, context)).await? {
            // Boxed, so that a socket that only receives does not keep room for sending.
            Box::pin(self.send_all(std::mem::take(&mut outgoing))).await?;
        }
        Box::pin(self.close()).await;
        Ok(())
    }

    /// Receives until there is something to send, and says whether the socket is to stay open.
    #[inline]
    fn poll_outgoing(
        &mut self,
        listener: &mut impl Listener,
        outgoing: &mut Vec<Message>,
        context: &mut Context<'_>,
    ) -> Poll<Result<bool>> {
        while let Poll::Ready((message, receipt)) = self.poll_receive(context)? {
            listener.receive(message, receipt, outgoing)?;
            if !outgoing.is_empty() {
                return Poll::Ready(Ok(true));
            }
        }
        outgoing.extend(ready!(listener.poll_send(context))?);
        Poll::Ready(Ok(!outgoing.is_empty()))
    }

    pub(super) async fn send_all(&self, messages: Vec<Message>) -> Result<(), Failure> {
        for message in messages {
            let sent = Deadline::after(PATIENCE).limit(self.send(message)).await;
            sent.ok_or_else(|| Failure::disconnected("the server stopped reading"))??;
        }
        Ok(())
    }

    async fn close(&self) {
        let Some(writer) = self.writer() else { return };
        let handshake = async {
            if writer.say_goodbye().await.is_ok() {
                self.until_closed().await;
            }
        };
        Deadline::after(PATIENCE).limit(handshake).await;
    }
}

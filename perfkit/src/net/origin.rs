//! Where connections go.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use super::connection::TlsError;
use super::resolver::Resolver;
use super::{Connection, Sessions, Trust, tls};
use crate::Failure;
use crate::report::record::Class;
use crate::sys::RawSocket;

/// A server's scheme, host and port, and how to reach and trust it.
#[derive(Clone)]
pub(crate) struct Origin {
    pub secure: bool,
    /// The host and port as the `Host` header has them.
    pub authority: String,
    pub trust: Option<Trust>,
    /// A Unix socket to connect to in place of the host and port.
    pub unix_socket: Option<PathBuf>,
    host: String,
    resolver: Arc<Resolver>,
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        (self.secure, &self.authority, &self.trust, &self.unix_socket)
            == (other.secure, &other.authority, &other.trust, &other.unix_socket)
    }
}

impl Default for Origin {
    fn default() -> Self {
        Self::new(false, "", "", 0)
    }
}

impl Origin {
    pub fn new(secure: bool, authority: &str, host: &str, port: u16) -> Self {
        Self {
            secure,
            authority: authority.to_owned(),
            trust: None,
            unix_socket: None,
            host: host.to_owned(),
            resolver: Resolver::new(host, port).into(),
        }
    }

    /// The `http` or `https` URL of a path and query here.
    pub fn url(&self, target: &str) -> String {
        [if self.secure { "https://" } else { "http://" }, &self.authority, target].concat()
    }

    pub fn trust(&self) -> &Trust {
        self.trust.as_ref().unwrap_or_else(|| Trust::default_for(self.secure))
    }

    /// Connects for HTTP/1.1, or for HTTP/2, to which a TLS server must agree. A handshake is only
    /// ever resumed from `sessions`.
    pub async fn connect(
        &self,
        http2: bool,
        sessions: Option<&Sessions>,
    ) -> Result<Connection, Failure> {
        let began = Instant::now();
        let socket = match &self.unix_socket {
            Some(path) => RawSocket::connect_unix(path).await,
            None => self.resolver.connect(RawSocket::connect).await,
        };
        let socket = socket.map_err(|error| Failure::caused_by(Class::Connect, &error))?;
        let mut connection = Connection::new(socket, began);
        if self.secure {
            // Boxed, since the handshake's state would make every caller's future a kilobyte larger.
            Box::pin(self.secure(&mut connection, http2, sessions)).await?;
        }
        Ok(connection)
    }

    async fn secure(
        &self,
        connection: &mut Connection,
        http2: bool,
        sessions: Option<&Sessions>,
    ) -> Result<(), Failure> {
        let failed = |error| Failure::new(Class::Tls, tls::explain(&error, &self.host));
        let session = tls::start(&self.trust().0, &self.host, http2, sessions).map_err(failed)?;
        match connection.secure(session, &self.host).await {
            Ok(None) if http2 => Err(failed(rustls::Error::NoApplicationProtocol)),
            Ok(_) => Ok(()),
            Err(error) => Err(Failure::caused_by(Class::Tls, &error).excused_by_stall()),
        }
    }
}

impl Failure {
    /// Reading or writing an open connection failed.
    pub(crate) fn broken(error: &io::Error) -> Self {
        match error.get_ref() {
            // TLS 1.3 rejects a client only after the handshake has seemed to succeed.
            Some(cause) if cause.is::<TlsError>() => {
                Self { rejected: false, ..Self::new(Class::Tls, cause) }
            }
            _ => Self::disconnected(error),
        }
    }
}

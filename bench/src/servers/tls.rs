//! The servers' certificate, and a listener that speaks TLS with it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use axum::serve::Listener;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::rig::Rig;

/// A certificate for 127.0.0.1, with its key.
pub fn certificate(rig: &Rig) -> Result<PathBuf> {
    rig.file("loopback.pem", || {
        let made = perfkit::SelfSigned::new("127.0.0.1")?;
        Ok(made.certificate + &made.key)
    })
}

/// Handshakes are made one at a time, which is enough since they all come before the load.
pub struct TlsListener<L> {
    plain: L,
    acceptor: TlsAcceptor,
}

impl<L> TlsListener<L> {
    pub fn new(plain: L, pem: &Path) -> Result<Self> {
        let (certificate, key) = (PemObject::from_pem_file(pem)?, PemObject::from_pem_file(pem)?);
        let config =
            ServerConfig::builder_with_provider(rustls_graviola::default_provider().into())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(vec![certificate], key)?;
        Ok(Self { plain, acceptor: Arc::new(config).into() })
    }
}

impl<L: Listener> Listener for TlsListener<L> {
    type Io = TlsStream<L::Io>;
    type Addr = L::Addr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            let (plain, address) = self.plain.accept().await;
            if let Ok(secure) = self.acceptor.accept(plain).await {
                return (secure, address);
            }
        }
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.plain.local_addr()
    }
}

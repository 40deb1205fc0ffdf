//! Certificates, and servers that present them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    ClientConfig, ClientConnection, Error, ServerConfig, ServerConnection, SupportedProtocolVersion,
};
use tempfile::TempDir;

use super::super::{Sessions, client_config, explain, start};

pub const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
pub const P521: &str = "ec -pkeyopt ec_paramgen_curve:P-521";
pub const LEAF: &str = "-addext basicConstraints=CA:FALSE";
pub const LOCALHOST: &str = "-addext subjectAltName=DNS:localhost";

/// What a stock OpenSSL configuration adds. It is spelled out because machines differ.
const OPENSSL_CONFIG: &str = "[req]\ndistinguished_name=name\nx509_extensions=authority\n[name]\n\
    [authority]\nsubjectKeyIdentifier=hash\nbasicConstraints=critical,CA:true\n";

/// A certificate and its key.
pub struct Identity(TempDir);

impl Identity {
    /// Runs `openssl req -x509`, which marks the certificate as an authority unless told otherwise.
    pub fn new(key: &str, subject: &str, options: &[&str]) -> Self {
        let identity = Self(TempDir::new().unwrap());
        std::fs::write(identity.path("config"), OPENSSL_CONFIG).unwrap();
        let fixed = "req -x509 -config config -nodes -days 30 -keyout key -out certificate -newkey";
        let output = Command::new("openssl")
            .current_dir(identity.0.path())
            .args([fixed, key].iter().chain(options).flat_map(|words| words.split(' ')))
            .args(["-subj", subject])
            .output()
            .expect("these tests need the `openssl` command");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        identity
    }

    pub fn issue(&self, key: &str, subject: &str, options: &[&str]) -> Self {
        let [certificate, own_key] = ["certificate", "key"].map(|name| self.path(name));
        let signer = format!("-CA {} -CAkey {}", certificate.display(), own_key.display());
        Self::new(key, subject, &[options, &[&signer]].concat())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn certificate(&self) -> CertificateDer<'static> {
        CertificateDer::from_pem_file(self.path("certificate")).unwrap()
    }

    /// A client that has this as its only authority.
    pub fn trusted(&self) -> Arc<ClientConfig> {
        Arc::new(client_config(vec![self.certificate()]))
    }

    pub fn server(&self, version: &'static SupportedProtocolVersion) -> Arc<ServerConfig> {
        self.server_presenting(vec![self.certificate()], version)
    }

    /// A server that signs with this key, whether or not the chain belongs to it.
    pub fn server_presenting(
        &self,
        chain: Vec<CertificateDer<'static>>,
        version: &'static SupportedProtocolVersion,
    ) -> Arc<ServerConfig> {
        let provider = rustls_graviola::default_provider();
        let key = PrivateKeyDer::from_pem_file(self.path("key")).unwrap();
        let key = CertifiedKey::new(chain, provider.key_provider.load_private_key(key).unwrap());
        let builder = ServerConfig::builder_with_provider(provider.into());
        let builder = builder.with_protocol_versions(&[version]).unwrap().with_no_client_auth();
        Arc::new(builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(key))))
    }
}

/// Carries bytes between the two in memory until the server has no more to say.
pub fn handshake(
    mut client: ClientConnection,
    server: &Arc<ServerConfig>,
) -> Result<ClientConnection, Error> {
    let mut server = ServerConnection::new(server.clone()).unwrap();
    while client.wants_write() {
        let mut bytes = Vec::new();
        client.write_tls(&mut bytes).unwrap();
        server.read_tls(&mut &bytes[..]).unwrap();
        // The client learns of the server's errors from its alerts.
        let _ = server.process_new_packets();
        while server.wants_write() {
            bytes.clear();
            server.write_tls(&mut bytes).unwrap();
            let mut unread = &bytes[..];
            while !unread.is_empty() {
                client.read_tls(&mut unread).unwrap();
                client.process_new_packets()?;
            }
        }
    }
    assert!(!client.is_handshaking());
    Ok(client)
}

/// Makes a handshake in memory, and explains any failure.
pub fn reach(
    client: &Arc<ClientConfig>,
    host: &str,
    server: &Arc<ServerConfig>,
) -> Result<(), String> {
    let result = handshake(start(client, host, false, None).unwrap(), server);
    result.map(drop).map_err(|error| explain(&error, host))
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T, String>, expected: &str) {
    let message = result.err().expect("the handshake should have failed");
    assert!(message.contains(expected), "{message}");
}

/// An `openssl s_server` on a free loopback port.
pub struct OpenSsl {
    child: Child,
    address: String,
}

impl OpenSsl {
    pub fn serve(identity: &Identity, options: &str) -> Self {
        let child = Command::new("openssl")
            .current_dir(identity.0.path())
            .args("s_server -accept 127.0.0.1:0 -www -cert certificate -key key".split(' '))
            .args(options.split(' '))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut server = Self { child, address: String::new() };
        server.address = BufReader::new(server.child.stdout.as_mut().unwrap())
            .lines()
            .find_map(|line| Some(line.unwrap().strip_prefix("ACCEPT ")?.to_owned()))
            .expect("openssl should listen");
        server
    }

    /// Fetches its status page, and explains any failure.
    pub fn get(
        &self,
        client: &Arc<ClientConfig>,
        sessions: Option<&Sessions>,
    ) -> Result<ClientConnection, String> {
        let mut tcp = TcpStream::connect(&self.address).unwrap();
        tcp.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let mut tls = start(client, "localhost", false, sessions).unwrap();
        tls.writer().write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        let mut page = Vec::new();
        // Reading to the end takes in the tickets, and leaves the session fit to be resumed.
        while tls.reader().read_to_end(&mut page).is_err() {
            // A server that has sent an alert may be gone, and the read will find the alert.
            while tls.wants_write() && tls.write_tls(&mut tcp).is_ok() {}
            assert_ne!(tls.read_tls(&mut tcp).unwrap(), 0, "the server hung up");
            tls.process_new_packets().map_err(|error| explain(&error, "localhost"))?;
        }
        assert!(page.starts_with(b"HTTP/1.0 200"));
        Ok(tls)
    }
}

impl Drop for OpenSsl {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

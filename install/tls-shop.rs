//! The shop behind TLS. Like many servers, it leaves rustls to pick a provider from its features.

use std::error::Error;
use std::net::TcpListener;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[expect(dead_code)]
#[path = "../main.rs"]
mod shop;

fn main() -> Result<(), Box<dyn Error>> {
    let certificate = CertificateDer::from_pem_file(std::env::var("CERT")?)?;
    let key = PrivateKeyDer::from_pem_file(std::env::var("KEY")?)?;
    // rustls panics here if perfkit has turned its other provider on as well.
    #[allow(deprecated)]
    let config = ServerConfig::builder().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![certificate], key)?);
    let listener = TcpListener::bind(format!("127.0.0.1:{}", std::env::var("PORT")?))?;
    for stream in listener.incoming().flatten() {
        let tls = ServerConnection::new(config.clone())?;
        std::thread::spawn(|| shop::answer(StreamOwned::new(tls, stream)));
    }
    Ok(())
}

//! TLS and DPoP in a crate whose own dependencies turn on rustls's `ring` and jsonwebtoken's
//! `rust_crypto`, and install no default provider.

use std::net::TcpListener;
use std::sync::Arc;

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use perfkit::prelude::*;
use perfkit::{Dpop, DpopKey, Trust};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[expect(dead_code)]
#[path = "../src/main.rs"]
mod shop;

async fn beside_other_providers(t: &Test) -> Result<()> {
    // jsonwebtoken panics here if perfkit has turned its other provider on as well.
    let key = DpopKey::generate()?;
    let proof = Dpop::without_token(key.clone()).proof("GET", "https://localhost/", None)?;
    let public = DecodingKey::from_jwk(&serde_json::from_value(key.jwk())?)?;
    let mut validation = Validation::new(Algorithm::ES256);
    validation.required_spec_claims.clear();
    jsonwebtoken::decode::<serde_json::Value>(&proof, &public, &validation)?;

    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let trust = Trust::pem(&made.cert.pem())?;
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], made.signing_key.into())?;
    let (config, listener) = (Arc::new(config), TcpListener::bind("127.0.0.1:0")?);
    let url = format!("https://localhost:{}", listener.local_addr()?.port());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let tls = ServerConnection::new(config.clone()).expect("the configuration is whole");
            std::thread::spawn(|| shop::answer(StreamOwned::new(tls, stream)));
        }
    });

    let shop = t.start(Server::at(&url).trust(&trust)).await?;
    shop.get("/").fetch().await?;
    t.load(Profile::constant("20/s").window("1s")).run(shop.get("/")).await
}

perfkit::main!(beside_other_providers);

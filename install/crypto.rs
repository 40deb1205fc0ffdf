//! TLS and DPoP in a crate whose own dependencies turn on rustls's `ring` and jsonwebtoken's
//! `rust_crypto`, and install no default provider.

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use perfkit::prelude::*;
use perfkit::{Dpop, DpopKey};

async fn beside_other_providers(t: &Test) -> Result<()> {
    // jsonwebtoken panics here if perfkit has turned its other provider on as well.
    let key = DpopKey::generate()?;
    let proof = Dpop::without_token(key.clone()).proof("GET", "https://localhost/", None)?;
    let public = DecodingKey::from_jwk(&serde_json::from_value(key.jwk())?)?;
    let mut validation = Validation::new(Algorithm::ES256);
    validation.required_spec_claims.clear();
    jsonwebtoken::decode::<serde_json::Value>(&proof, &public, &validation)?;

    let shop = Server::new(env!("CARGO_BIN_EXE_tls-shop")).env("PORT", "{port}").ready_at("/");
    let shop = shop.env("CERT", "{dir}/cert.pem").env("KEY", "{dir}/key.pem").self_signed()?;
    let shop = t.start(shop).await?;
    t.load(Profile::constant("20/s").window("1s")).run(shop.get("/")).await
}

perfkit::main!(beside_other_providers);

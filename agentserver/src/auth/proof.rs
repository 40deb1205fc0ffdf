//! Checks DPoP proofs as section 4.3 of RFC 9449 lists, replay included.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use sha2::{Digest, Sha256};

use super::digest;
use crate::app::lock;
use crate::refusal::{Refusal, Result};

/// How far `iat` may be from now, either way.
const FRESH_SECONDS: u64 = 60;

/// A proof, and the request that it came with.
pub struct Presented<'a> {
    pub proof: &'a str,
    pub method: &'a str,
    pub path: &'a str,
    pub token: Option<&'a str>,
    pub nonce: Option<&'a str>,
}

#[derive(Deserialize)]
struct Header {
    typ: String,
    alg: String,
    jwk: Key,
    crit: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Key {
    kty: String,
    crv: String,
    x: String,
    y: String,
    d: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Claims {
    jti: String,
    htm: String,
    htu: String,
    iat: f64,
    ath: Option<String>,
    nonce: Option<String>,
}

pub struct Proofs {
    origin: String,
    seen: Mutex<Seen>,
}

impl Proofs {
    pub fn new(origin: String) -> Self {
        let seen = Seen { new: HashSet::new(), old: HashSet::new(), turned: Instant::now() };
        Self { origin, seen: Mutex::new(seen) }
    }

    /// Returns the RFC 7638 thumbprint of the key that made the proof.
    pub fn check(&self, presented: &Presented) -> Result<String> {
        let parts = presented.proof.rsplit_once('.').and_then(|(signed, signature)| {
            let (header, claims) = signed.split_once('.')?;
            Some((signed, signature, decode::<Header>(header)?, decode::<Claims>(claims)?))
        });
        let (signed, signature, header, claims) =
            parts.ok_or_else(|| Refusal::bad_proof("the proof is not a DPoP JWT"))?;

        let Key { kty, crv, x, y, d } = &header.jwk;
        require(header.typ == "dpop+jwt", "typ is not dpop+jwt")?;
        require(header.alg == "ES256", "alg is not ES256")?;
        require(header.crit.is_none(), "crit names an unknown extension")?;
        require(kty == "EC" && crv == "P-256", "jwk is not a P-256 key")?;
        require(d.is_none(), "jwk holds a private key")?;
        let verified = DecodingKey::from_ec_components(x, y).and_then(|key| {
            jsonwebtoken::crypto::verify(signature, signed.as_bytes(), &key, Algorithm::ES256)
        });
        require(verified.unwrap_or(false), "signature is wrong")?;

        let target = claims.htu.split(['?', '#']).next().unwrap_or_default();
        let on_target = target.split_at_checked(self.origin.len()).is_some_and(|(origin, path)| {
            origin.eq_ignore_ascii_case(&self.origin) && path == presented.path
        });
        let age = jsonwebtoken::get_current_timestamp() as f64 - claims.iat;
        require(claims.htm == presented.method, "htm is not the request's method")?;
        require(on_target, "htu is not the request's URL")?;
        require(age.abs() <= FRESH_SECONDS as f64, "iat is too far from now")?;
        require(claims.ath == presented.token.map(digest), "ath does not match the token")?;
        let answers = |nonce| claims.nonce.as_deref() == Some(nonce);
        require(presented.nonce.is_none_or(answers), "nonce is not the server's")?;
        require(!claims.jti.is_empty(), "jti is empty")?;

        let thumbprint = digest(&format!(r#"{{"crv":"P-256","kty":"EC","x":"{x}","y":"{y}"}}"#));
        let id = Sha256::new().chain_update(&thumbprint).chain_update(&claims.jti).finalize();
        require(lock(&self.seen).first_use(id.into(), Instant::now()), "jti was used before")?;
        Ok(thumbprint)
    }
}

fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}

fn require(holds: bool, complaint: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Refusal::bad_proof(format!("the proof's {complaint}"))) }
}

/// Two generations of proof ids. Each id is kept for as long as its proof could still be fresh.
struct Seen {
    new: HashSet<[u8; 32]>,
    old: HashSet<[u8; 32]>,
    turned: Instant,
}

impl Seen {
    const GENERATION: Duration = Duration::from_secs(2 * FRESH_SECONDS + 1);

    fn first_use(&mut self, id: [u8; 32], now: Instant) -> bool {
        if now - self.turned > Self::GENERATION {
            self.old = std::mem::take(&mut self.new);
            self.turned = now;
        }
        !self.old.contains(&id) && self.new.insert(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_outlives_one_turn_of_the_generations_but_not_two() {
        let start = Instant::now();
        let step = Seen::GENERATION + Duration::from_secs(1);
        let mut seen = Seen { new: HashSet::new(), old: HashSet::new(), turned: start };
        assert!(seen.first_use([1; 32], start));
        assert!(!seen.first_use([1; 32], start + step));
        assert!(seen.first_use([1; 32], start + 2 * step));
    }
}

//! DPoP proofs (RFC 9449).

use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, RwLock};
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use graviola::hashing::{Hash, Sha256};
use serde::Serialize;
use serde_json::json;

use crate::crypto::KeyPair;
use crate::{Result, refuse, secrets};

thread_local! {
    /// Random bytes for proofs' ids, fetched many at a time.
    static UNUSED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

fn fresh_id() -> Result<String> {
    UNUSED.with_borrow_mut(|unused| {
        if unused.is_empty() {
            unused.extend(secrets::random::<4096>()?);
        }
        Ok(BASE64.encode(unused.drain(unused.len() - 16..)))
    })
}

fn hash(text: &str) -> String {
    BASE64.encode(Sha256::hash(text.as_bytes()))
}

/// RFC 7638: the required members, in order, without spaces.
fn thumbprint(x: &str, y: &str) -> String {
    hash(&format!(r#"{{"crv":"P-256","kty":"EC","x":"{x}","y":"{y}"}}"#))
}

/// A P-256 key that signs proofs.
#[derive(Clone)]
pub struct DpopKey(Arc<Key>);

struct Key {
    /// Not a key of jsonwebtoken: turning on a provider there would break the default one in a
    /// user's server that has chosen the other.
    pair: KeyPair,
    x: String,
    y: String,
    /// The encoded JWT header, which is the same in every proof.
    header: String,
}

impl DpopKey {
    /// A fresh key.
    pub fn generate() -> Result<Self> {
        Ok(Self::new(KeyPair::generate()?))
    }

    /// The key in a PKCS #8 or SEC 1 PEM text.
    pub fn from_pem(pem: &str) -> Result<Self> {
        match KeyPair::from_pem(pem)? {
            Some(key) => Ok(Self::new(key)),
            None => refuse!(
                "the DPoP key is not a P-256 private key in PEM form, free of encryption, \
                 compression and attributes; `openssl ec -in key.pem -conv_form uncompressed \
                 -out plain.pem` takes those off"
            ),
        }
    }

    fn new(pair: KeyPair) -> Self {
        let [x, y] = pair.coordinates().map(|coordinate| BASE64.encode(coordinate));
        let mut key = Key { pair, x, y, header: String::new() };
        let header = json!({ "typ": "dpop+jwt", "alg": "ES256", "jwk": key.jwk() });
        key.header = BASE64.encode(header.to_string());
        Self(Arc::new(key))
    }

    /// The public key as a JWK.
    pub fn jwk(&self) -> serde_json::Value {
        self.0.jwk()
    }

    /// The public key's SHA-256 thumbprint, which a token is bound to.
    pub(crate) fn thumbprint(&self) -> String {
        thumbprint(&self.0.x, &self.0.y)
    }
}

impl Key {
    fn jwk(&self) -> serde_json::Value {
        json!({ "kty": "EC", "crv": "P-256", "x": self.x, "y": self.y })
    }

    fn sign(&self, claims: &Claims<'_>) -> Result<String> {
        let mut proof = String::with_capacity(640);
        proof.extend([&self.header, "."]);
        let mut json = Vec::with_capacity(256);
        serde_json::to_writer(&mut json, claims)?;
        BASE64.encode_string(json, &mut proof);
        let signature = self.pair.es256(proof.as_bytes())?;
        proof.push('.');
        BASE64.encode_string(signature, &mut proof);
        Ok(proof)
    }
}

#[derive(Serialize)]
struct Claims<'a> {
    jti: &'a str,
    htm: &'a str,
    htu: &'a str,
    iat: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    ath: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    nonce: Option<&'a str>,
}

/// A key, the token bound to it, and the server's latest nonce. Clones share the nonce.
#[derive(Clone)]
pub struct Dpop(Arc<Holder>);

struct Holder {
    key: DpopKey,
    /// The token and its hash.
    token: Option<(String, String)>,
    nonce: RwLock<Option<String>>,
}

impl Dpop {
    /// Proofs that go with this access token.
    pub fn new(key: DpopKey, token: &str) -> Self {
        secrets::keep(token);
        Self(Arc::new(Holder {
            key,
            token: Some((token.to_owned(), hash(token))),
            nonce: None.into(),
        }))
    }

    /// Proofs with no token, as when asking for one.
    pub fn without_token(key: DpopKey) -> Self {
        Self(Arc::new(Holder { key, token: None, nonce: None.into() }))
    }

    /// The access token.
    pub fn token(&self) -> Option<&str> {
        self.0.token.as_ref().map(|(token, _)| token.as_str())
    }

    /// A fresh proof for one request, over `nonce` or else the server's latest. The URL's query
    /// and fragment are left out, and a WebSocket's URL is put in its `http` form.
    pub fn proof(&self, method: &str, url: &str, nonce: Option<&str>) -> Result<String> {
        let url = url.split(['?', '#']).next().unwrap_or(url);
        let http_form = url.strip_prefix("ws").map(|rest| format!("http{rest}"));
        let latest = self.0.nonce.read().ok().and_then(|latest| latest.clone());
        self.0.key.0.sign(&Claims {
            jti: &fresh_id()?,
            htm: method,
            htu: http_form.as_deref().unwrap_or(url),
            iat: SystemTime::UNIX_EPOCH.elapsed()?.as_secs(),
            ath: self.0.token.as_ref().map(|(_, hash)| hash.as_str()),
            nonce: nonce.or(latest.as_deref()),
        })
    }

    /// Takes a nonce from any response's headers, and says whether there was one.
    pub(crate) fn learn(&self, headers: &http::HeaderMap) -> bool {
        let nonce = headers.get("dpop-nonce").and_then(|nonce| nonce.to_str().ok());
        if let (Some(nonce), Ok(mut latest)) = (nonce, self.0.nonce.write()) {
            *latest = Some(nonce.to_owned());
        }
        nonce.is_some()
    }
}

impl fmt::Debug for DpopKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DpopKey({})", self.thumbprint())
    }
}

impl fmt::Debug for Dpop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Dpop").field(&self.0.key).finish()
    }
}

#[cfg(test)]
mod tests {
    use jsonwebtoken::{Algorithm, DecodingKey, Validation};
    use p256::SecretKey;
    use p256::elliptic_curve::Generate;
    use p256::pkcs8::{EncodePrivateKey, LineEnding};

    use super::*;

    const TOKEN: &str = "Kz~8mXK1EalYznwH-LC-1fBAo.4Ljp~zsPE_NeO.gxU";

    #[test]
    fn the_rfcs_key_has_the_rfcs_thumbprint() {
        let x = "l8tFrhx-34tV3hRICRDY9zCkDlpBhF42UQUfWVAWBFs";
        let y = "9VE4jf_Ok_o64zbTTlcuNJajHmt6v9TDVrU0CdvGRDA";
        assert_eq!(thumbprint(x, y), "0ZcOCORZNYy-DWpqq30jZyJGHTN0d2HglBV3uiguA4I");
    }

    #[test]
    fn a_key_is_read_in_each_form_that_openssl_writes() {
        let secret = SecretKey::generate();
        let sec1 = secret.to_sec1_pem(LineEnding::LF).unwrap();
        let parameters =
            "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n";
        let read = |pem: &str| DpopKey::from_pem(pem).map(|key| key.thumbprint()).ok();
        let pkcs8 = read(&secret.to_pkcs8_pem(LineEnding::LF).unwrap());
        assert!(pkcs8.is_some());
        assert_eq!(read(&format!("{parameters}{}", *sec1)), pkcs8);
        assert_eq!(read(parameters), None);
    }

    #[test]
    fn a_proof_verifies_with_its_own_key_and_has_the_rfcs_token_hash() {
        let pem = SecretKey::generate().to_sec1_pem(LineEnding::CRLF).unwrap();
        let dpop = Dpop::new(DpopKey::from_pem(&pem).unwrap(), TOKEN);
        let claims = || {
            let proof = dpop.proof("GET", "wss://chat.test/gateway?v=1#top", Some("n1")).unwrap();
            let header = jsonwebtoken::decode_header(&proof).unwrap();
            assert_eq!(header.typ.as_deref(), Some("dpop+jwt"));
            let mut validation = Validation::new(Algorithm::ES256);
            validation.required_spec_claims.clear();
            let key = DecodingKey::from_jwk(&header.jwk.unwrap()).unwrap();
            jsonwebtoken::decode::<serde_json::Value>(&proof, &key, &validation).unwrap().claims
        };
        let first = claims();
        assert_eq!(first["ath"], "fUHyO2r2Z3DZ53EsNrWBb0xWXoaNy59IiKCAqksmQEo");
        assert_eq!(
            [&first["htm"], &first["htu"], &first["nonce"]],
            ["GET", "https://chat.test/gateway", "n1"]
        );
        assert_ne!(first["jti"], claims()["jti"]);
        assert!(dpop.0.key.jwk().get("d").is_none());
    }
}

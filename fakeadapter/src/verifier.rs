//! Verifies invocation tokens. It shares no code with their issuer, not even the claims' type.

use std::collections::HashMap;

use agentpath::constants::{JWKS_REFRESH_INTERVAL, TOKEN_LEEWAY};
use agentwire::{Invocation, Jwks, PrincipalId};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;

/// Why a token was not accepted.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// It is not an ES256 JWT, or its signature, issuer or audience is wrong.
    #[error("it is not valid ({0})")]
    Invalid(String),
    /// It is some other kind of JWT.
    #[error("its typ is not invocation+jwt")]
    Type,
    /// The server's JWKS does not have its key.
    #[error("its key is not in the server's JWKS")]
    UnknownKey,
    /// Now is outside its times, even with the leeway.
    #[error("it has expired, or is not good yet")]
    Time,
    /// It was accepted before.
    #[error("its jti was seen before")]
    Replayed,
    /// This claim differs from the envelope.
    #[error("its {0} is not the envelope's")]
    Mismatch(&'static str),
}

#[derive(Deserialize)]
struct Claims {
    iat: u64,
    nbf: Option<u64>,
    exp: u64,
    jti: String,
    run_id: String,
    thread_id: String,
    message_id: String,
}

/// One agent's verifier. Times are seconds since 1970, and the caller supplies them.
pub struct Verifier {
    validation: Validation,
    keys: HashMap<String, DecodingKey>,
    keys_asked_at: Option<u64>,
    /// Each accepted `jti`, until its token would be rejected for its age anyway.
    accepted: HashMap<String, u64>,
}

impl Verifier {
    /// A verifier of tokens from `issuer` to `agent`. It has no keys yet.
    pub fn new(issuer: &str, agent: &PrincipalId) -> Self {
        let mut validation = Validation::new(Algorithm::ES256);
        validation.set_issuer(&[issuer]);
        validation.set_audience(&[agent]);
        validation.set_required_spec_claims(&["iss", "aud"]);
        validation.validate_exp = false;
        Self { validation, keys: HashMap::new(), keys_asked_at: None, accepted: HashMap::new() }
    }

    /// Whether to load the JWKS before verifying `token`: its key is unknown, and the last load
    /// was long enough ago that bad tokens cannot turn the adapter against the server.
    pub fn wants_keys(&mut self, token: &str, now: u64) -> bool {
        let kid = jsonwebtoken::decode_header(token).ok().and_then(|header| header.kid);
        let wanted = kid.is_some_and(|kid| !self.keys.contains_key(&kid))
            && self.keys_asked_at.is_none_or(|then| now >= then + JWKS_REFRESH_INTERVAL.as_secs());
        if wanted {
            self.keys_asked_at = Some(now);
        }
        wanted
    }

    /// Replaces the keys with the P-256 ones among `jwks`.
    pub fn set_keys(&mut self, jwks: Jwks) {
        let usable = jwks.keys.into_iter().filter(|key| key.kty == "EC" && key.crv == "P-256");
        self.keys = usable
            .filter_map(|key| {
                Some((key.kid, DecodingKey::from_ec_components(&key.x, &key.y).ok()?))
            })
            .collect();
    }

    /// Checks an invocation's token, and that it was made for this very envelope.
    pub fn verify(&mut self, envelope: &Invocation, now: u64) -> Result<(), Rejection> {
        let invalid = |error: jsonwebtoken::errors::Error| Rejection::Invalid(error.to_string());
        let header = jsonwebtoken::decode_header(&envelope.token).map_err(invalid)?;
        if header.typ.as_deref() != Some("invocation+jwt") {
            return Err(Rejection::Type);
        }
        let key = header.kid.and_then(|kid| self.keys.get(&kid)).ok_or(Rejection::UnknownKey)?;
        let token = jsonwebtoken::decode::<Claims>(&envelope.token, key, &self.validation);
        let claims = token.map_err(invalid)?.claims;

        let leeway = TOKEN_LEEWAY.as_secs();
        let from = claims.iat.max(claims.nbf.unwrap_or(0)).saturating_sub(leeway);
        let until = claims.exp.saturating_add(leeway);
        if !(from..until).contains(&now) {
            return Err(Rejection::Time);
        }
        for (name, claim, sent) in [
            ("run_id", &claims.run_id, envelope.run_id.as_str()),
            ("thread_id", &claims.thread_id, envelope.thread_id.as_str()),
            ("message_id", &claims.message_id, envelope.message_id.as_str()),
        ] {
            if claim != sent {
                return Err(Rejection::Mismatch(name));
            }
        }
        self.accepted.retain(|_, until| now < *until);
        match self.accepted.insert(claims.jti, until) {
            Some(_) => Err(Rejection::Replayed),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use jsonwebtoken::jwk::Jwk;
    use jsonwebtoken::{EncodingKey, Header};
    use p256::elliptic_curve::Generate;
    use p256::pkcs8::EncodePrivateKey;
    use serde_json::{Value, json};

    use super::*;

    const ISSUED: u64 = 1_000;

    fn new_key() -> EncodingKey {
        EncodingKey::from_ec_der(p256::SecretKey::generate().to_pkcs8_der().unwrap().as_bytes())
    }

    fn trusting(key: &EncodingKey) -> Verifier {
        let mut jwk = json!(Jwk::from_encoding_key(key, Algorithm::ES256).unwrap());
        jwk["kid"] = json!("one");
        let mut verifier = Verifier::new("http://chat", &"agent".parse().unwrap());
        verifier.set_keys(serde_json::from_value(json!({"keys": [jwk]})).unwrap());
        verifier
    }

    /// A good envelope, but for one field of its token's header or claims.
    fn envelope(key: &EncodingKey, field: &str, value: Value) -> Invocation {
        let mut header = json!({"typ": "invocation+jwt", "alg": "ES256", "kid": "one"});
        let mut claims = json!({
            "iss": "http://chat", "aud": "agent", "iat": ISSUED, "exp": ISSUED + 60, "jti": "j",
            "run_id": "r", "thread_id": "t", "message_id": "m",
        });
        (if header.get(field).is_some() { &mut header } else { &mut claims })[field] = value;
        let header: Header = serde_json::from_value(header).unwrap();
        let envelope = json!({
            "event_seq": 1, "occurred_at": "2000-01-01T00:00:00Z", "redelivered": false,
            "run_id": "r", "channel_id": "c", "thread_id": "t", "message_id": "m",
            "token": jsonwebtoken::encode(&header, &claims, key).unwrap(),
        });
        serde_json::from_value(envelope).unwrap()
    }

    #[test]
    fn a_good_token_is_accepted_once() {
        let key = new_key();
        let (mut verifier, good) = (trusting(&key), envelope(&key, "jti", json!("j")));
        assert_eq!(verifier.verify(&good, ISSUED), Ok(()));
        assert_eq!(verifier.verify(&good, ISSUED + 69), Err(Rejection::Replayed));
    }

    #[test]
    fn times_get_ten_seconds_of_leeway() {
        let key = new_key();
        let good = envelope(&key, "jti", json!("j"));
        let accepted =
            [989, 990, 1_069, 1_070].map(|now| trusting(&key).verify(&good, now).is_ok());
        assert_eq!(accepted, [false, true, true, false]);
    }

    #[test]
    fn each_wrong_field_is_rejected_for_its_own_reason() {
        let key = new_key();
        for (field, value, reason) in [
            ("typ", json!("JWT"), "typ"),
            ("kid", json!("two"), "JWKS"),
            ("iss", json!("http://other"), "InvalidIssuer"),
            ("aud", json!("other"), "InvalidAudience"),
            ("aud", Value::Null, "aud"),
            ("nbf", json!(ISSUED + 30), "not good yet"),
            ("run_id", json!("x"), "run_id"),
            ("thread_id", json!("x"), "thread_id"),
            ("message_id", json!("x"), "message_id"),
        ] {
            let rejection = trusting(&key).verify(&envelope(&key, field, value), ISSUED);
            let rejection = rejection.unwrap_err().to_string();
            assert!(rejection.contains(reason), "{field}: {rejection}");
        }
    }

    #[test]
    fn another_key_or_algorithm_is_rejected() {
        let mut verifier = trusting(&new_key());
        let secret = EncodingKey::from_secret(&[7; 32]).unwrap();
        for (key, algorithm) in [(new_key(), "ES256"), (secret, "HS256")] {
            let rejection = verifier.verify(&envelope(&key, "alg", json!(algorithm)), ISSUED);
            assert!(matches!(rejection, Err(Rejection::Invalid(_))), "{rejection:?}");
        }
    }

    #[test]
    fn an_unknown_key_reloads_the_keys_at_most_once_a_minute() {
        let key = new_key();
        let mut verifier = trusting(&key);
        let [known, unknown] = ["one", "two"].map(|kid| envelope(&key, "kid", json!(kid)).token);
        assert!(!verifier.wants_keys(&known, 0));
        assert_eq!([0, 59, 60].map(|now| verifier.wants_keys(&unknown, now)), [true, false, true]);
    }
}

//! The curve P-521, which graviola lacks.
//!
//! It is much slower than the other curves, so it is offered last.

use std::sync::OnceLock;

use p521::ecdh::EphemeralSecret;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{Signature, VerifyingKey};
use p521::elliptic_curve::Generate;
use p521::elliptic_curve::sec1::ToSec1Point;
use p521::{PublicKey, Sec1Point};
use rustls::crypto::{
    ActiveKeyExchange, CryptoProvider, SharedSecret, SupportedKxGroup, WebPkiSupportedAlgorithms,
};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id,
};
use rustls::{Error, NamedGroup, PeerMisbehaved, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

/// Graviola's provider, with P-521 signatures and key exchange.
pub(super) fn provider() -> CryptoProvider {
    // rustls wants these tables to last for ever.
    static ALL: OnceLock<Vec<Algorithm>> = OnceLock::new();
    static SCHEMES: OnceLock<Vec<(SignatureScheme, Vec<Algorithm>)>> = OnceLock::new();
    static MAPPING: OnceLock<Vec<(SignatureScheme, &[Algorithm])>> = OnceLock::new();

    let mut provider = rustls_graviola::default_provider();
    let base = provider.signature_verification_algorithms;
    let all = ALL.get_or_init(|| [base.all, &[WITH_SHA256, WITH_SHA384, WITH_SHA512]].concat());
    let schemes = SCHEMES.get_or_init(|| schemes(base, all));
    let mapping = MAPPING.get_or_init(|| schemes.iter().map(|(s, list)| (*s, &list[..])).collect());
    provider.signature_verification_algorithms = WebPkiSupportedAlgorithms { all, mapping };
    // In TLS 1.2 a server uses a certificate only if its curve is among the client's groups.
    provider.kx_groups.push(&Group);
    provider
}

/// The algorithms that each signature scheme may mean.
///
/// TLS 1.3 uses only the first. In TLS 1.2 a scheme names just the hash, so all curves follow.
fn schemes(
    base: WebPkiSupportedAlgorithms,
    all: &[Algorithm],
) -> Vec<(SignatureScheme, Vec<Algorithm>)> {
    let own = (SignatureScheme::ECDSA_NISTP521_SHA512, &[WITH_SHA512][..]);
    let with_other_curves = |first: Algorithm| {
        let others = all.iter().copied().filter(move |other| {
            other.signature_alg_id() == first.signature_alg_id()
                && other.public_key_alg_id() != first.public_key_alg_id()
        });
        [first].into_iter().chain(others).collect()
    };
    let schemes = base.mapping.iter().copied().chain([own]);
    schemes.map(|(scheme, algorithms)| (scheme, with_other_curves(algorithms[0]))).collect()
}

static WITH_SHA256: Algorithm = &Ecdsa { id: alg_id::ECDSA_SHA256, hash: hash::<Sha256> };
static WITH_SHA384: Algorithm = &Ecdsa { id: alg_id::ECDSA_SHA384, hash: hash::<Sha384> };
static WITH_SHA512: Algorithm = &Ecdsa { id: alg_id::ECDSA_SHA512, hash: hash::<Sha512> };

/// ECDSA reads a hash as a number, so zeros in front give every hash one length and the same value.
fn hash<D: Digest>(message: &[u8]) -> [u8; 64] {
    let digest = D::digest(message);
    let mut padded = [0; 64];
    padded[64 - digest.len()..].copy_from_slice(&digest);
    padded
}

#[derive(Debug)]
struct Ecdsa {
    id: AlgorithmIdentifier,
    hash: fn(&[u8]) -> [u8; 64],
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let key = VerifyingKey::from_sec1_bytes(public_key).map_err(|_| InvalidSignature)?;
        let signature = Signature::from_der(signature).map_err(|_| InvalidSignature)?;
        key.verify_prehash(&(self.hash)(message), &signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.id
    }
}

#[derive(Debug)]
struct Group;

impl SupportedKxGroup for Group {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let secret = EphemeralSecret::try_generate().map_err(|_| Error::FailedToGetRandomBytes)?;
        let share = secret.public_key().to_sec1_point(false);
        Ok(Box::new(KeyExchange { secret, share }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

struct KeyExchange {
    secret: EphemeralSecret,
    share: Sec1Point,
}

impl ActiveKeyExchange for KeyExchange {
    fn complete(self: Box<Self>, peer_share: &[u8]) -> Result<SharedSecret, Error> {
        // TLS allows only the uncompressed form, and the length tells the forms apart.
        let peer = PublicKey::from_sec1_bytes(peer_share)
            .ok()
            .filter(|_| peer_share.len() == self.share.len())
            .ok_or(PeerMisbehaved::InvalidKeyShare)?;
        Ok(SharedSecret::from(&self.secret.diffie_hellman(&peer).raw_secret_bytes()[..]))
    }

    fn pub_key(&self) -> &[u8] {
        self.share.as_bytes()
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

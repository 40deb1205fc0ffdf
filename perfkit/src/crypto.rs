//! P-256 keys, and certificates for test servers.

use graviola::hashing::Sha256;
use graviola::signing::ecdsa::{P256, SigningKey};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use crate::{Result, refuse, secrets};

/// Refuses a CPU on which graviola would panic.
pub(crate) fn check_cpu() -> Result<()> {
    if !graviola::util::is_cpu_supported() {
        refuse!(
            "TLS and DPoP need AES, AVX2 and ADX instructions (on ARM64, the crypto extensions), \
             which this CPU lacks; use another host, or give a virtual machine its host's CPU model"
        );
    }
    Ok(())
}

pub(crate) struct KeyPair {
    private: SigningKey<P256>,
    /// An uncompressed point: a tag, and then both coordinates.
    public: [u8; 65],
}

impl KeyPair {
    pub fn generate() -> Result<Self> {
        check_cpu()?;
        Ok(Self::new(SigningKey::generate()?))
    }

    /// The key in a PKCS #8 or SEC 1 PEM text, if it has one.
    pub fn from_pem(pem: &str) -> Result<Option<Self>> {
        check_cpu()?;
        let private = match PrivateKeyDer::from_pem_slice(pem.as_bytes()) {
            Ok(der @ PrivateKeyDer::Pkcs8(_)) => SigningKey::from_pkcs8_der(der.secret_der()),
            Ok(der) => SigningKey::from_sec1_der(der.secret_der()),
            Err(_) => return Ok(None),
        };
        Ok(private.ok().map(Self::new))
    }

    fn new(private: SigningKey<P256>) -> Self {
        Self { public: private.private_key.public_key_uncompressed(), private }
    }

    pub fn coordinates(&self) -> [&[u8]; 2] {
        self.public[1..].split_at(32).into()
    }

    pub fn es256(&self, message: &[u8]) -> Result<[u8; 64]> {
        let mut signature = [0; 64];
        self.private.sign::<Sha256>(&[message], &mut signature)?;
        Ok(signature)
    }
}

impl rcgen::PublicKeyData for KeyPair {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

impl rcgen::SigningKey for KeyPair {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let mut room = [0; 72];
        let signature = self.private.sign_asn1::<Sha256>(&[message], &mut room);
        signature.map(Vec::from).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}

/// A new certificate that is its own authority, for a server that a test runs itself.
/// [`Trust::pem`](crate::Trust::pem) accepts it.
pub struct SelfSigned {
    /// The certificate, as PEM.
    pub certificate: String,
    /// Its private key, as PKCS #8 PEM.
    pub key: String,
}

impl SelfSigned {
    /// One for this host name or IP address.
    pub fn new(host: &str) -> Result<Self> {
        let pair = KeyPair::generate()?;
        let mut terms = rcgen::CertificateParams::new([host.to_owned()])?;
        terms.serial_number = Some(rcgen::SerialNumber::from_slice(&secrets::random::<16>()?));
        let key = pem::Pem::new("PRIVATE KEY", pair.private.to_pkcs8_der(&mut [0; 256])?);
        Ok(Self { certificate: terms.self_signed(&pair)?.pem(), key: pem::encode(&key) })
    }
}

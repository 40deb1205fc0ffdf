//! Decides whether to trust a server's certificate.
//!
//! The rules are rustls's, with one addition. A certificate that is itself one of the authorities,
//! byte for byte, needs no chain. It may then be marked as a CA and name its host only in the
//! common name, as one from plain `openssl req -x509` does.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::der::{self, Decode};
use x509_cert::ext::pkix::{ExtendedKeyUsage, KeyUsage};
use x509_cert::{Certificate, TbsCertificate};

use super::names::{alternative_names, common_name, covers};

#[derive(Debug)]
pub(super) struct Verifier {
    authorities: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(
        authorities: Vec<CertificateDer<'static>>,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().cloned());
        Self { authorities, roots, algorithms }
    }

    /// The certificate's contents, if it is one of the authorities.
    fn as_authority(&self, certificate: &CertificateDer) -> Option<Certificate> {
        let authority = self.authorities.iter().find(|known| known[..] == certificate[..])?;
        Certificate::from_der(authority).ok()
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        // Parsing also refuses a critical extension that is not understood.
        let parsed = ParsedCertificate::try_from(certificate)?;
        if let Some(authority) = self.as_authority(certificate) {
            let contents = authority.tbs_certificate();
            check_dates(contents, now)?;
            check_purpose(contents)?;
            if alternative_names(contents).map_err(bad_encoding)?.is_empty() {
                check_common_name(contents, host)?;
                return Ok(ServerCertVerified::assertion());
            }
        } else {
            // The common name is not read here, because it would escape a CA's name constraints.
            let (roots, all) = (&self.roots, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all)?;
        }
        verify_server_name(&parsed, host).map_err(|_| wrong_name(certificate, host))?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn check_dates(certificate: &TbsCertificate, time: UnixTime) -> Result<(), CertificateError> {
    let validity = certificate.validity();
    let [not_before, not_after] = [validity.not_before, validity.not_after]
        .map(|date| UnixTime::since_unix_epoch(date.to_unix_duration()));
    if time < not_before {
        Err(CertificateError::NotValidYetContext { time, not_before })
    } else if time > not_after {
        Err(CertificateError::ExpiredContext { time, not_after })
    } else {
        Ok(())
    }
}

/// A certificate that limits the uses of its key must allow a server's.
fn check_purpose(certificate: &TbsCertificate) -> Result<(), CertificateError> {
    let extended = certificate.get_extension::<ExtendedKeyUsage>().map_err(bad_encoding)?;
    let basic = certificate.get_extension::<KeyUsage>().map_err(bad_encoding)?;
    let allowed = extended.is_none_or(|(_, uses)| uses.0.contains(&ID_KP_SERVER_AUTH))
        && basic.is_none_or(|(_, uses)| {
            uses.digital_signature() || uses.key_encipherment() || uses.key_agreement()
        });
    if allowed { Ok(()) } else { Err(CertificateError::InvalidPurpose) }
}

fn check_common_name(
    certificate: &TbsCertificate,
    host: &ServerName,
) -> Result<(), CertificateError> {
    match common_name(certificate) {
        Some(name) if covers(&name, host) => Ok(()),
        name => Err(CertificateError::NotValidForNameContext {
            expected: host.to_owned(),
            presented: Vec::from_iter(name),
        }),
    }
}

/// rustls lists the names in Rust's debug notation, so they are read again to be quoted plainly.
fn wrong_name(certificate: &CertificateDer, host: &ServerName) -> CertificateError {
    Certificate::from_der(certificate)
        .and_then(|certificate| alternative_names(certificate.tbs_certificate()))
        .map_or(CertificateError::NotValidForName, |presented| {
            CertificateError::NotValidForNameContext { expected: host.to_owned(), presented }
        })
}

fn bad_encoding(_: der::Error) -> CertificateError {
    CertificateError::BadEncoding
}

//! The hosts that a certificate is for.

use std::net::IpAddr;

use rustls::pki_types::ServerName;
use x509_cert::TbsCertificate;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{self, Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::{DirectoryString, GeneralName};

/// The DNS names and IP addresses in the subjectAltName extension.
pub(super) fn alternative_names(certificate: &TbsCertificate) -> der::Result<Vec<String>> {
    let extension = certificate.get_extension::<SubjectAltName>()?;
    let names = extension.into_iter().flat_map(|(_critical, names)| names.0);
    Ok(names.filter_map(|name| host(&name)).collect())
}

fn host(name: &GeneralName) -> Option<String> {
    match name {
        GeneralName::DnsName(name) => Some(name.to_string()),
        GeneralName::IpAddress(octets) => {
            let octets = octets.as_bytes();
            let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
            let address = v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from));
            Some(address.map_or_else(|_| "a malformed address".to_owned(), |ip| ip.to_string()))
        }
        _ => None,
    }
}

/// The subject's last common name, which is the most specific and the one that curl reads.
pub(super) fn common_name(certificate: &TbsCertificate) -> Option<String> {
    let attribute = certificate.subject().iter().filter(|part| part.oid == COMMON_NAME).last()?;
    let name = DirectoryString::from_der(&attribute.value.to_der().ok()?).ok()?;
    Some(name.value().into_owned())
}

/// Whether a common name covers a host. A wildcard stands for one whole label at the left, needs
/// two labels after it, and never covers an IP address.
pub(super) fn covers(common_name: &str, host: &ServerName) -> bool {
    let host = match host {
        ServerName::DnsName(name) => name.as_ref(),
        ServerName::IpAddress(address) => return common_name.parse() == Ok(IpAddr::from(*address)),
        _ => return false,
    };
    let [pattern, host] = [common_name, host].map(|name| name.strip_suffix('.').unwrap_or(name));
    match pattern.strip_prefix("*.") {
        Some(domain) if domain.contains('.') => {
            host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain))
        }
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

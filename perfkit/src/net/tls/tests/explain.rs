//! What a user reads when a handshake fails for a reason other than trust.

use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::UnixTime;
use rustls::version::TLS13;
use rustls::{AlertDescription, CertificateError, Error, PeerMisbehaved, ServerConfig};

use super::super::{client_config, explain, start};
use super::servers::{Identity, OpenSsl, P256, assert_refused, handshake};

#[test]
fn a_plain_http_server_is_recognised() {
    let client = Arc::new(client_config(Vec::new()));
    let mut tls = start(&client, "localhost", false, None).unwrap();
    tls.read_tls(&mut &b"HTTP/1.1 400 Bad Request\r\n\r\n"[..]).unwrap();
    let message = explain(&tls.process_new_packets().unwrap_err(), "localhost");
    assert!(message.ends_with("plain HTTP on this port; use http:// or ws://"), "{message}");
}

#[test]
fn a_servers_demands_are_named() {
    let identity = Identity::new(P256, "/CN=localhost", &[]);
    for (options, expected) in [
        ("-tls1_1 -cipher DEFAULT@SECLEVEL=0", "neither TLS 1.2 nor TLS 1.3"),
        ("-tls1_2 -cipher ECDHE-ECDSA-AES128-SHA", "no cipher"),
        ("-tls1_3 -groups X448", "key exchange"),
        ("-tls1_3 -Verify 1", "localhost demands a client certificate"),
        ("-tls1_2 -Verify 1", "demands a client certificate"),
    ] {
        assert_refused(OpenSsl::serve(&identity, options).get(&identity.trusted(), None), expected);
    }
}

#[test]
fn http2_is_offered_alone_and_only_when_asked_for() {
    let identity = Identity::new(P256, "/CN=localhost", &[]);
    let agreed = |http2, protocols: &[&str]| {
        let mut server = ServerConfig::clone(&identity.server(&TLS13));
        server.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
        handshake(start(&identity.trusted(), "localhost", http2, None).unwrap(), &Arc::new(server))
            .map(|tls| tls.alpn_protocol().map(<[u8]>::to_vec))
            .map_err(|error| explain(&error, "localhost"))
    };
    assert_eq!(agreed(true, &["http/1.1", "h2"]), Ok(Some(b"h2".to_vec())));
    assert_eq!(agreed(false, &["h2", "http/1.1"]), Ok(None));
    assert_refused(agreed(true, &["http/1.1"]), "does not offer HTTP/2");
}

#[test]
fn a_host_that_tls_cannot_name_is_quoted() {
    let error = start(&Arc::new(client_config(Vec::new())), "a..b", false, None).unwrap_err();
    assert!(explain(&error, "a..b").starts_with("`a..b` cannot be named in TLS"));
}

#[test]
fn a_date_is_given_in_utc() {
    let time = UnixTime::since_unix_epoch(Duration::from_secs(1_700_000_000));
    assert_eq!(
        explain(&CertificateError::ExpiredContext { time, not_after: time }.into(), "shop.test"),
        "the certificate of shop.test expired on 2023-11-14 at 22:13 UTC; renew it, or correct \
         this machine's clock"
    );
}

#[test]
fn a_servers_names_cannot_flood_or_steer_the_terminal() {
    let presented = vec![format!("\x1b[2J{}", "a".repeat(9000)); 100];
    let expected = "shop.test".try_into().unwrap();
    let error = CertificateError::NotValidForNameContext { expected, presented };
    let message = explain(&error.into(), "shop.test");
    assert!(message.contains("and 95 more") && message.len() < 1600, "{message}");
    assert!(!message.contains(char::is_control));
}

#[test]
fn rare_errors_are_still_words() {
    let message = explain(&Error::AlertReceived(AlertDescription::InternalError), "shop.test");
    assert!(message.contains("the alert \"internal error\""), "{message}");
    let alerts = (0..=u8::MAX).map(|code| Error::AlertReceived(code.into()));
    for error in alerts.chain([
        Error::DecryptError,
        Error::FailedToGetRandomBytes,
        Error::InvalidMessage(rustls::InvalidMessage::MissingData("ServerHello")),
        PeerMisbehaved::SelectedUnofferedCipherSuite.into(),
        rustls::PeerIncompatible::ExtendedMasterSecretExtensionRequired.into(),
        CertificateError::UnhandledCriticalExtension.into(),
    ]) {
        let message = explain(&error, "shop.test");
        let camel = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
        assert!(!message.replace("ChaCha", "").as_bytes().windows(2).any(camel), "{message}");
        assert!(message.contains("shop.test") && message.contains("; "), "{message}");
    }
}

//! Which certificates are trusted, and which are still refused.

use std::sync::Arc;

use rustls::pki_types::{ServerName, UnixTime};
use rustls::time_provider::TimeProvider;
use rustls::version::TLS13;
use rustls::{ALL_VERSIONS, ClientConfig};

use super::super::client_config;
use super::super::names::covers;
use super::servers::{Identity, LEAF, LOCALHOST, P256, assert_refused, reach};

fn plain() -> Identity {
    Identity::new(P256, "/CN=localhost", &[])
}

fn reach_itself(identity: &Identity, host: &str) -> Result<(), String> {
    reach(&identity.trusted(), host, &identity.server(&TLS13))
}

#[derive(Debug)]
struct DaysFromNow(i64);

impl TimeProvider for DaysFromNow {
    fn current_time(&self) -> Option<UnixTime> {
        let seconds = UnixTime::now().as_secs().checked_add_signed(self.0 * 86_400)?;
        Some(UnixTime::since_unix_epoch(std::time::Duration::from_secs(seconds)))
    }
}

#[test]
fn a_plain_self_signed_certificate_is_trusted_once_it_is_named() {
    for key in ["rsa:2048", P256] {
        let identity = Identity::new(key, "/O=Acme/CN=localhost", &[]);
        let among_others = client_config(vec![plain().certificate(), identity.certificate()]);
        let client = Arc::new(among_others);
        for version in ALL_VERSIONS {
            assert_eq!(reach(&client, "localhost", &identity.server(version)), Ok(()), "{key}");
        }
    }
    assert_eq!(reach_itself(&Identity::new("ed25519", "/CN=localhost", &[]), "localhost"), Ok(()));
}

#[test]
fn another_certificate_of_the_same_name_is_refused() {
    let (trusted, other) = (plain(), plain());
    let nobody = Arc::new(client_config(Vec::new()));
    for version in ALL_VERSIONS {
        let with_trusted = vec![other.certificate(), trusted.certificate()];
        for server in [other.server(version), other.server_presenting(with_trusted, version)] {
            for client in [&trusted.trusted(), &nobody] {
                assert_refused(reach(client, "localhost", &server), "name that very certificate");
            }
        }
    }
    let leaf = Identity::new(P256, "/CN=localhost", &[LEAF, LOCALHOST]).server(&TLS13);
    assert_refused(reach(&trusted.trusted(), "localhost", &leaf), "does not match a signature");
}

#[test]
fn a_server_that_has_the_certificate_but_not_its_key_is_refused() {
    let trusted = plain();
    for version in ALL_VERSIONS {
        let server = plain().server_presenting(vec![trusted.certificate()], version);
        let result = reach(&trusted.trusted(), "localhost", &server);
        assert_refused(result, "does not match a signature");
    }
}

#[test]
fn a_wrong_common_name_is_refused_and_quoted() {
    assert_refused(reach_itself(&plain(), "shop.test"), "is only for `localhost`;");
    assert_refused(reach_itself(&plain(), "127.0.0.1"), "is only for `localhost`;");
    let nameless = Identity::new(P256, "/O=localhost", &[]);
    assert_refused(reach_itself(&nameless, "localhost"), "`subjectAltName=DNS:localhost`");
    let two = Identity::new(P256, "/CN=first.test/CN=last.test", &[]);
    assert_eq!(reach_itself(&two, "last.test"), Ok(()));
    assert_refused(reach_itself(&two, "first.test"), "is only for `last.test`;");
}

#[test]
fn alternative_names_replace_the_common_name() {
    let names = "-addext subjectAltName=DNS:*.shop.test,IP:127.0.0.1,IP:::1";
    let identity = Identity::new(P256, "/CN=localhost", &[names]);
    for host in ["api.shop.test", "127.0.0.1", "::1"] {
        assert_eq!(reach_itself(&identity, host), Ok(()));
    }
    for host in ["localhost", "shop.test", "127.0.0.2"] {
        assert_refused(reach_itself(&identity, host), "for `*.shop.test`, `127.0.0.1` and `::1`;");
    }
    let only_ip = Identity::new(P256, "/CN=localhost", &["-addext subjectAltName=IP:127.0.0.1"]);
    assert_refused(reach_itself(&only_ip, "localhost"), "is only for `127.0.0.1`;");
}

#[test]
fn unreadable_alternative_names_do_not_let_the_common_name_in() {
    let identity = Identity::new(P256, "/CN=localhost", &["-addext 2.5.29.17=DER:30:02:82:05"]);
    assert_refused(reach_itself(&identity, "localhost"), "bad encoding");
}

#[test]
fn a_common_name_is_matched_as_curl_matches_it() {
    for (name, host, expected) in [
        ("LocalHost", "localhost", true),
        ("shop.test", "shop.test.", true),
        ("shop.test", "myshop.test", false),
        ("shop.test", "api.shop.test", false),
        ("shop.test\0.other.test", "shop.test", false),
        ("*.shop.test", "API.shop.test", true),
        ("*.shop.test", "shop.test", false),
        ("*.shop.test", "a.b.shop.test", false),
        ("a*.shop.test", "api.shop.test", false),
        ("*.test", "shop.test", false),
        ("*.test.", "shop.test.", false),
        ("*", "localhost", false),
        ("", "localhost", false),
        ("127.0.0.1", "127.0.0.1", true),
        ("127.0.0.1", "127.0.0.2", false),
        ("*.0.0.1", "127.0.0.1", false),
        ("::1", "::1", true),
    ] {
        assert_eq!(covers(name, &ServerName::try_from(host).unwrap()), expected, "{name} {host}");
    }
}

#[test]
fn dates_are_checked_with_and_without_a_chain() {
    let authority = plain();
    let leaf = authority.issue(P256, "/CN=leaf", &[LEAF, LOCALHOST]);
    for server in [authority.server(&TLS13), leaf.server(&TLS13)] {
        let after = |days| {
            let mut client = ClientConfig::clone(&authority.trusted());
            client.time_provider = Arc::new(DaysFromNow(days));
            reach(&Arc::new(client), "localhost", &server)
        };
        assert_refused(after(-1), "is not valid until 2");
        assert_eq!(after(29), Ok(()));
        assert_refused(after(31), "expired on 2");
    }
}

#[test]
fn limits_that_a_certificate_sets_on_itself_are_kept() {
    let with = |option| reach_itself(&Identity::new(P256, "/CN=localhost", &[option]), "localhost");
    assert_eq!(with("-addext extendedKeyUsage=clientAuth,serverAuth"), Ok(()));
    assert_eq!(with("-addext keyUsage=keyCertSign,digitalSignature"), Ok(()));
    assert_refused(with("-addext extendedKeyUsage=clientAuth"), "is not meant for a server");
    assert_refused(with("-addext keyUsage=keyCertSign"), "is not meant for a server");
    assert_refused(with("-addext 1.2.3.4=critical,DER:05:00"), "critical extension");
}

#[test]
fn a_chain_is_checked_by_the_ordinary_rules() {
    let root = Identity::new(P256, "/CN=root", &[]);
    let client = root.trusted();
    let middle = root.issue(P256, "/CN=middle", &[]);
    let leaf = middle.issue(P256, "/CN=shop.test", &[LEAF, LOCALHOST]);
    let whole = leaf.server_presenting(vec![leaf.certificate(), middle.certificate()], &TLS13);
    assert_eq!(reach(&client, "localhost", &whole), Ok(()));
    assert_refused(reach(&client, "shop.test", &whole), "is only for `localhost`;");
    assert_refused(reach(&client, "localhost", &leaf.server(&TLS13)), "with `--ca` or `Trust`");

    let common_name_only = root.issue(P256, "/CN=localhost", &[LEAF]).server(&TLS13);
    assert_refused(reach(&client, "localhost", &common_name_only), "lists no host names");
}

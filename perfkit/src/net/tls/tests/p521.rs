//! P-521, against OpenSSL.

use rustls::NamedGroup;

use super::super::p521::provider;
use super::servers::{Identity, LEAF, LOCALHOST, OpenSsl, P256, P521, assert_refused, reach};

#[test]
fn a_p521_server_is_reached_in_both_versions() {
    let identity = Identity::new(P521, "/CN=localhost", &[]);
    for options in [
        "-tls1_3",
        "-tls1_2",
        "-tls1_2 -sigalgs ECDSA+SHA256",
        "-tls1_2 -sigalgs ECDSA+SHA384",
        "-tls1_2 -sigalgs ECDSA+SHA512",
    ] {
        let tls = OpenSsl::serve(&identity, options).get(&identity.trusted(), None).expect(options);
        let group = tls.negotiated_key_exchange_group().unwrap().name();
        assert_ne!(group, NamedGroup::secp521r1, "a quicker key exchange was available");
    }
}

#[test]
fn keys_are_exchanged_over_p521_when_the_server_insists() {
    let identity = Identity::new(P521, "/CN=localhost", &[]);
    for options in ["-tls1_3 -groups P-521", "-tls1_2 -groups P-521"] {
        let tls = OpenSsl::serve(&identity, options).get(&identity.trusted(), None).expect(options);
        assert_eq!(tls.negotiated_key_exchange_group().unwrap().name(), NamedGroup::secp521r1);
    }
}

#[test]
fn offering_p521_does_not_lose_a_p256_server_that_then_picks_sha512() {
    let identity = Identity::new(P256, "/CN=localhost", &[]);
    let server = OpenSsl::serve(&identity, "-tls1_2 -sigalgs ECDSA+SHA512");
    server.get(&identity.trusted(), None).unwrap();
}

#[test]
fn a_chain_signed_with_p521_is_checked() {
    let [root, namesake] = [(); 2].map(|()| Identity::new(P521, "/CN=root", &[]));
    for hash in ["-sha256", "-sha384", "-sha512"] {
        let leaf = root.issue(P256, "/CN=leaf", &[LEAF, LOCALHOST, hash]);
        let server = leaf.server(&rustls::version::TLS13);
        assert_eq!(reach(&root.trusted(), "localhost", &server), Ok(()), "{hash}");
        assert_refused(reach(&namesake.trusted(), "localhost", &server), "match a signature");
    }
}

#[test]
fn a_malformed_key_share_is_refused() {
    let group = provider().kx_groups.pop().unwrap();
    let valid = group.start().unwrap().pub_key().to_vec();
    let compressed = [&[2], &valid[1..67]].concat();
    let mut off_the_curve = valid.clone();
    off_the_curve[132] ^= 1;
    for share in [&[][..], &[0], &compressed, &off_the_curve] {
        assert!(group.start().unwrap().complete(share).is_err());
    }
    assert!(group.start().unwrap().complete(&valid).is_ok());
}

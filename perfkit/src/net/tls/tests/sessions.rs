//! Whose handshakes are resumed.

use std::sync::Arc;

use rustls::HandshakeKind::{Full, Resumed};
use rustls::version::TLS13;
use rustls::{ALL_VERSIONS, ClientConfig, ServerConfig};

use super::super::{Sessions, client_config, start};
use super::servers::{Identity, OpenSsl, P256, handshake};

fn resumes(
    client: &Arc<ClientConfig>,
    host: &str,
    sessions: &Sessions,
    server: &Arc<ServerConfig>,
) -> bool {
    let tls = handshake(start(client, host, false, Some(sessions)).unwrap(), server).unwrap();
    tls.handshake_kind() == Some(Resumed)
}

#[test]
fn only_a_users_own_handshake_is_resumed() {
    let identity = Identity::new(P256, "/CN=localhost", &[]);
    let client = identity.trusted();
    for options in ["-tls1_3", "-tls1_2", "-tls1_2 -no_ticket"] {
        let server = OpenSsl::serve(&identity, options);
        let (ann, bob) = (Sessions::default(), Sessions::default());
        let users = [None, None, Some(&ann), None, Some(&bob), Some(&ann), Some(&bob)];
        let kinds = users.map(|user| server.get(&client, user).unwrap().handshake_kind().unwrap());
        assert_eq!(kinds, [Full, Full, Full, Full, Full, Resumed, Resumed], "{options}");
    }
}

#[test]
fn a_clone_made_before_first_use_holds_the_same_sessions() {
    let identity = Identity::new(P256, "/CN=localhost", &[]);
    let (client, server) = (identity.trusted(), identity.server(&TLS13));
    let sessions = Sessions::default();
    assert!(!resumes(&client, "localhost", &sessions.clone(), &server));
    for _ in 0..5 {
        assert!(resumes(&client, "localhost", &sessions, &server));
    }
    assert!(size_of::<Sessions>() <= 16);
}

#[test]
fn each_host_has_its_own_session_and_the_oldest_is_forgotten() {
    let identity = Identity::new(P256, "/CN=*.shop.test", &[]);
    for version in ALL_VERSIONS {
        let (client, server) = (identity.trusted(), identity.server(version));
        let sessions = Sessions::default();
        let resumes = |n| resumes(&client, &format!("h{n}.shop.test"), &sessions, &server);
        assert!(!(0..17).any(resumes));
        assert!((1..17).all(resumes));
        assert!(!resumes(0));
    }
}

#[test]
fn a_session_does_not_carry_trust_to_other_authorities() {
    let identity = Identity::new(P256, "/CN=localhost", &[]);
    let nobody = Arc::new(client_config(Vec::new()));
    for version in ALL_VERSIONS {
        let (server, sessions) = (identity.server(version), Sessions::default());
        assert!(!resumes(&identity.trusted(), "localhost", &sessions, &server));
        let tls = start(&nobody, "localhost", false, Some(&sessions)).unwrap();
        assert!(handshake(tls, &server).is_err());
    }
}

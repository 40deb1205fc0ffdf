//! Proofs and tokens.

use serde_json::json;

use crate::client::{Room, Socket, User};

const PATH: &str = "/v1/settings";

#[tokio::test]
async fn each_flaw_in_a_proof_is_refused_by_name() {
    let Room { server, person, .. } = Room::open("").await;
    let now = jsonwebtoken::get_current_timestamp();
    for (flaw, changes) in [
        ("typ", json!({"header": {"typ": "JWT"}})),
        ("alg", json!({"header": {"alg": "none"}})),
        ("crit", json!({"header": {"crit": ["b64"]}})),
        ("private key", json!({"header": {"jwk": {"d": "AA"}}})),
        ("P-256", json!({"header": {"jwk": {"crv": "P-384"}}})),
        ("signature", json!({"header": {"jwk": {"x": "AAAA"}}})),
        ("htm", json!({"claims": {"htm": "POST"}})),
        ("htu", json!({"claims": {"htu": format!("{}/v1/clock", server.origin)}})),
        ("htu", json!({"claims": {"htu": format!("http://other.invalid{PATH}")}})),
        ("iat", json!({"claims": {"iat": now - 300}})),
        ("iat", json!({"claims": {"iat": now + 300}})),
        ("ath", json!({"claims": {"ath": "AA"}})),
        ("ath", json!({"claims": {"ath": null}})),
        ("not a DPoP JWT", json!({"claims": {"jti": null}})),
    ] {
        let proof = person.proof(&server, "GET", PATH, &changes);
        let (status, body) = person.call(&server, PATH, &[&proof], None).await;
        assert_eq!((status, &body["code"]), (401, &json!("invalid_dpop_proof")), "{changes}");
        assert!(body["message"].as_str().unwrap().contains(flaw), "{changes}: {body}");
    }
}

#[tokio::test]
async fn a_call_needs_exactly_one_proof_that_is_intact_and_unused() {
    let Room { server, person, .. } = Room::open("").await;
    let [proof, other] = [(); 2].map(|()| person.proof(&server, "GET", PATH, &json!({})));
    let spliced = [proof.rsplit_once('.').unwrap().0, other.rsplit_once('.').unwrap().1].join(".");
    let (proof, other) = (proof.as_str(), other.as_str());
    let tries: [&[&str]; 5] = [&[], &[proof, other], &[&spliced], &[proof], &[proof]];
    for (proofs, expected) in tries.into_iter().zip([401, 401, 401, 200, 401]) {
        assert_eq!(person.call(&server, PATH, proofs, None).await.0, expected);
    }
}

#[tokio::test]
async fn a_token_is_useless_without_its_key() {
    let Room { server, person, .. } = Room::open("").await;
    let mut other = User::unregistered();
    other.token = person.token;
    let (status, body) = other.get(&server, PATH).await;
    assert_eq!((status, &body["code"]), (401, &json!("invalid_token")));
}

#[tokio::test]
async fn the_gateway_wants_a_proof_over_its_own_nonce() {
    let Room { server, person, .. } = Room::open("").await;
    let mut socket = Socket::open(&server).await;
    socket.expect("hello").await;
    person.identify(&server, &mut socket, json!("stale"), None).await;
    assert_eq!(socket.expect("error").await["code"], "invalid_dpop_proof");
}

#[tokio::test]
async fn an_outsider_can_neither_post_nor_watch() {
    let room = Room::open("").await;
    let (server, run) = (&room.server, room.mention().await["run_id"].clone());
    let outsider = User::register(server, "people").await;
    let message = json!({"message_id": "m", "channel_id": room.channel, "text": "hi"});
    assert_eq!(outsider.post(server, "/v1/messages", message).await.0, 403);
    assert_eq!(outsider.get(server, &format!("/v1/runs/{}", run.as_str().unwrap())).await.0, 403);

    let mut socket = outsider.connect(server, None).await;
    socket.send("run.focus", json!({"run_id": run})).await;
    assert_eq!(socket.expect("error").await["code"], "forbidden");
    room.say(json!({})).await;
    socket.expect_quiet().await;
}

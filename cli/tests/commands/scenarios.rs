//! `perfkit run` with a scenario file.

use crate::rig::Rig;
use crate::shop::TOKEN;

const MIX: &str = r#"
url = "http://SHOP"
data = "items.csv"
thresholds = ["min>20s for browse"]

[load]
users = 2
think = "1s"
duration = "1s"

[[request]]
name = "browse"
url = "/items/{{data.item}}"
weight = 3

[[request]]
url = "/orders"
body-file = "order.json"
"#;

#[test]
fn flags_override_a_weighted_mix_saved_on_windows() {
    let rig = Rig::new();
    rig.write("perf/shop.toml", &format!("\u{feff}{}", MIX.replace('\n', "\r\n")));
    rig.write("perf/items.csv", "\u{feff}item;price\r\nred hat;1,5\r\n;\r\n");
    rig.write("perf/order.json", r#"{"id":"{{id}}"}"#);
    rig.expect("run perf/shop.toml --rate 40/s --threshold count>=40 --out out", 0, "PASS shop");
    let counts = ["browse", "POST /orders"].map(|name| rig.count("out", name, "ok"));
    assert!(counts[0] + counts[1] == 40 && counts[1].abs_diff(10) <= 1, "{counts:?}");
    assert!(rig.shop.seen().iter().any(|seen| seen.line == "GET /items/red%20hat"));
    rig.expect("run perf/shop.toml", 1, "min>20s for browse");
    rig.expect("run perf/shop.toml --url http://SHOP/v2 --dry-run", 0, "/v2/orders");
}

const FLOW: &str = r#"
url = "http://SHOP"
bearer = "{{var.token}}"

[[step]]
url = "/login"
body = '{"user":"u{{user}}"}'
capture = { token = "/auth/token", cart = "header:X-Cart" }

[[step]]
name = "cart"
url = "/carts/{{var.cart}}"
"#;

#[test]
fn a_flow_carries_cookies_and_captured_values() {
    let rig = Rig::new();
    rig.write("flow.toml", FLOW);
    let line = "run flow.toml --iterations 3 --threshold 'count>=3 for cart' --out out";
    rig.assert_discreet(&rig.expect(line, 0, "PASS"), "out");
    assert_eq!(["flow", "POST /login", "cart"].map(|name| rig.count("out", name, "ok")), [3; 3]);
    let seen = rig.shop.seen();
    assert!(!seen[0].headers.contains_key("authorization"));
    assert_eq!(seen[1].line, "GET /carts/c%207");
    assert_eq!(seen[1].headers["cookie"], "session=s1");
    assert_eq!(seen[1].headers["authorization"], format!("Bearer {TOKEN}"));
    rig.expect("run flow.toml --threshold 'p50<1s for crat'", 2, "did you mean `cart`?");
    rig.write("flow.toml", &FLOW.replace("/auth/token", "/token"));
    rig.expect("run flow.toml --smoke", 1, "the response has no value at `/token`");
}

const LOGIN: &str = r#"
url = "http://SHOP"
dpop-token = "{{var.token}}"

[login]
url = "/login"
body = '{"password":"{{env.FROM_ENV}}"}'
capture = { token = "/auth/token", session = "cookie:session" }

[load]
rate = "20/s"
duration = "500ms"
"#;

#[test]
fn one_log_in_serves_every_request() {
    let rig = Rig::new();
    rig.write("s.toml", &format!("{LOGIN}[[request]]\nurl = '/broken?s={{{{var.session}}}}'"));
    rig.expect("run s.toml --dry-run", 0, "log-in     POST");
    assert!(rig.shop.seen().is_empty());
    rig.assert_discreet(&rig.expect("run s.toml --out out", 1, "500 × 10"), "out");
    let seen = rig.shop.seen();
    assert_eq!(
        (seen.len(), &*seen[0].line, &*seen[10].line),
        (11, "POST /login", "GET /broken?s=s1")
    );
    assert!(seen[0].headers.contains_key("dpop") && !seen[0].headers.contains_key("authorization"));
    assert_eq!(seen[10].headers["authorization"], format!("DPoP {TOKEN}"));
    rig.write("s.toml", &LOGIN.replace("\"/login", "\"/broken"));
    rig.expect("run s.toml", 2, "s.toml:5:1: the log-in failed: POST /broken: answered 500");
}

const FAN_OUT: &str = r#"
[[request]]
url = "/rooms/{{room}}"
body = '{"text":"{{id}}"}'

[subscribe]
url = "ws://SHOP/socket"
subscribers = 5
rooms = 2
key = "/text"
replies = { ping = "pong" }
opening = [{ await = "ping" }, { join = "join {{room}} {{var.token}}" }, { await = "joined" }]
"#;

#[test]
fn subscribers_join_with_the_log_ins_token() {
    let rig = Rig::new();
    rig.write("chat.toml", &[LOGIN, FAN_OUT].concat());
    rig.assert_discreet(&rig.expect("run chat.toml --out out", 0, "PASS chat"), "out");
    let counts = ["delivery", "delivery-last"].map(|name| rig.count("out", name, "samples"));
    assert_eq!(counts, [50, 10]);
    rig.expect("run chat.toml --key /other --timeout 1s", 1, "lost:");
}

//! Socket.IO: a log-in, the handshake, heartbeats and prefixed frames. `socketio/chat.toml` is the
//! same test as a scenario file.

use perfkit::prelude::*;
use serde_json::Value;

async fn socketio_chat(t: &Test) -> Result<()> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/socketio/server.mjs");
    let chat = t.start(Server::new("node").arg(script).env("PORT", "{port}")).await?;
    let login: Value = chat.post("/login").body(r#"{"name":"perf"}"#).fetch().await?.json()?;
    let token = login["token"].as_str().context("the log-in gave no token")?;
    t.secret(token);

    let members = Subscription::new(chat.ws("/socket.io/?EIO=4&transport=websocket"), 10)
        .rooms(2)
        .await_reply("pingInterval")
        .join(&format!(r#"40{{"token":"{token}"}}"#))
        .await_reply(r#"40{"sid""#)
        .join(r#"421["join","{{room}}"]"#)
        .await_reply("431[")
        .reply("2", "3")
        .key("/1/text")
        .sequence("/1/sequence");
    let say = chat.post("/say").bearer(token).body(r#"{"room":"{{room}}","text":"{{id}}"}"#);
    t.load(Profile::constant("100/s").warmup("1s").window("2s"))
        .require("p99<2s for delivery")
        .run(Fanout::over_http(say, members))
        .await
}

perfkit::main!(socketio_chat);

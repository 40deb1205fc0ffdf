//! Each message must reach all 50 WebSockets, exactly once and in time.

use perfkit::prelude::*;

async fn chat_fanout(t: &Test) -> Result<()> {
    let shop = Server::new(env!("CARGO_BIN_EXE_shop")).env("PORT", "{port}").ready_at("/readyz");
    let shop = t.start(shop).await?;
    let publish = shop.post("/chat").body(r#"{"id":"{{id}}","text":"hello"}"#);
    let subscribers = Subscription::new(shop.ws("/chat"), 50).key("/id");
    t.load(Profile::constant("100/s").warmup("1s").window("3s"))
        .require("p99<500ms for delivery")
        .run(Fanout::over_http(publish, subscribers))
        .await
}

perfkit::main!(chat_fanout);

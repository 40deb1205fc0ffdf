//! Plain HTTP: one request at a constant rate, and a mix along a ramp.

use perfkit::prelude::*;

fn shop() -> Server {
    Server::new(env!("CARGO_BIN_EXE_shop")).env("PORT", "{port}").ready_at("/readyz")
}

async fn checkout_p99(t: &Test) -> Result<()> {
    let shop = t.start(shop()).await?;
    t.load(Profile::constant("500/s").warmup("1s").window("3s"))
        .require("p99<500ms")
        .run(shop.get("/checkout").expect_body("total"))
        .await
}

async fn browsing_and_buying(t: &Test) -> Result<()> {
    let shop = t.start(shop()).await?;
    let mix = Mix::new()
        .with(9, shop.get("/items/{{id}}").named("browse"))
        .with(1, shop.post("/orders").body(r#"{"order":"{{id}}"}"#).named("buy"));
    t.load(Profile::ramp("0/s", "400/s", "1s").then(Profile::constant("400/s").window("2s")))
        .require("p95<500ms for buy")
        .require("error-rate<1%")
        .run(mix)
        .await
}

perfkit::main!(checkout_p99, browsing_and_buying);

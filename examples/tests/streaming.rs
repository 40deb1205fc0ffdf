//! An answer that is streamed word by word, as an LLM gateway's is.

use perfkit::prelude::*;

async fn time_to_first_word(t: &Test) -> Result<()> {
    let shop = Server::new(env!("CARGO_BIN_EXE_shop")).env("PORT", "{port}").ready_at("/readyz");
    let shop = t.start(shop).await?;
    let words = Events::until("[DONE]").select("/word").idle("5s");
    t.load(Profile::constant("50/s").window("2s"))
        .require("p95<2s for first-event")
        .require("p99<2s for event-gap")
        .run(shop.post("/advice").events(words))
        .await
}

perfkit::main!(time_to_first_word);

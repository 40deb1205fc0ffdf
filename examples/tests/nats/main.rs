//! NATS over its WebSocket listener: rooms, several messages in one frame, and pings.

mod setup;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use perfkit::prelude::*;
use setup::{chat, members, nats, quiet};

async fn nats_rooms(t: &Test) -> Result<()> {
    let nats = t.start(nats()).await?;
    let subscribers = members(&nats, 10).rooms(4).reply("PING", "PONG\r\n");
    t.load(Profile::constant("200/s").warmup("1s").window("2s"))
        .require("p99<2s for delivery")
        .require("count>=4000 for delivery")
        .run(chat(subscribers))
        .await
}

/// NATS writes all that a client is owed as one frame. The default finds every id in a frame;
/// this reads the protocol itself, so as to count such frames.
async fn nats_batches(t: &Test) -> Result<()> {
    static BATCHES: AtomicU64 = AtomicU64::new(0);
    let payloads = |frame: &[u8]| {
        let frame = String::from_utf8_lossy(frame);
        let messages = frame.split("MSG ").skip(1);
        let ids: Vec<_> = messages.filter_map(|m| Some(m.lines().nth(1)?.to_owned())).collect();
        BATCHES.fetch_add((ids.len() > 1).into(), Relaxed);
        ids
    };
    let nats = t.start(nats()).await?;
    let subscribers = members(&nats, 3).reply("PING", "PONG\r\n").ids(payloads);
    t.load(Profile::constant("10000/s").window("300ms"))
        .require("count>=9000 for delivery")
        .run(chat(subscribers))
        .await?;
    ensure!(BATCHES.load(Relaxed) > 0, "no frame held several messages");
    Ok(())
}

async fn nats_quiet_room(t: &Test) -> Result<()> {
    let nats = t.start(nats()).await?;
    let subscribers = members(&nats, 5).reply("PING", "PONG\r\n");
    t.load(quiet()).require("count>=10 for delivery").run(chat(subscribers)).await
}

perfkit::main!(nats_rooms, nats_batches, nats_quiet_room);

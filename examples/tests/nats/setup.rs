//! A NATS server, and a chat over its WebSocket listener.

use perfkit::prelude::*;
use perfkit::{Arrival, Endpoint};

/// It pings a quiet client often, and cuts off one that leaves three pings unanswered.
const CONFIGURATION: &str = r#"
listen: "127.0.0.1:{port2}"
websocket { listen: "127.0.0.1:{port}", no_tls: true }
ping_interval: "500ms"
ping_max: 3
"#;

/// Two messages, far enough apart for a client that answers no pings to be cut off in between.
pub fn quiet() -> Profile {
    Profile::constant("0.25/s").window("4100ms")
}

pub fn nats() -> Server {
    Server::new("nats-server").file("nats.conf", CONFIGURATION).args(["-c", "{dir}/nats.conf"])
}

/// Clients that subscribe to their room. The server answers `PING` once it has taken in the `SUB`.
pub fn members(nats: &Endpoint, count: u32) -> Subscription {
    Subscription::new(nats.ws("/"), count)
        .await_reply("INFO")
        .join("CONNECT {\"verbose\":false}\r\nSUB room.{{room}} 1\r\nPING\r\n")
        .await_reply("PONG")
}

/// Publishes to the subscribers' rooms.
pub fn chat(subscribers: Subscription) -> Fanout {
    let publish = format!("PUB room.{{{{room}}}} {}\r\n{{{{id}}}}\r\n", Arrival::ID_LENGTH);
    Fanout::over_socket(&publish, subscribers)
}

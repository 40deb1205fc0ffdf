//! A shop with a log-in, a chat and streamed advice, for the examples to measure.
//! It listens on `PORT`, or 8080.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::ws::{Utf8Bytes, WebSocket, WebSocketUpgrade};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, Sse};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::broadcast;

type Chat = broadcast::Sender<Utf8Bytes>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let app = Router::new()
        .route("/readyz", get(async || "ready"))
        .route("/checkout", get(async || Json(json!({ "total": 42 }))))
        .route("/items/{sku}", get(async |Path(sku): Path<String>| Json(json!({ "sku": sku }))))
        .route("/orders", post(async |Json(order): Json<Value>| (StatusCode::CREATED, Json(order))))
        .route("/login", post(log_in))
        .route("/cart", get(cart))
        .route("/advice", post(advise))
        .route("/chat", get(listen).post(say))
        .with_state(broadcast::channel(4096).0);
    let port = std::env::var("PORT").unwrap_or_else(|_| "8080".to_owned());
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener.tap_io(|tcp| drop(tcp.set_nodelay(true))), app).await
}

async fn log_in(Json(login): Json<Value>) -> [(&'static str, String); 1] {
    [("set-cookie", format!("user={}", login["name"].as_str().unwrap_or("guest")))]
}

async fn cart(headers: HeaderMap) -> Result<Json<Value>, StatusCode> {
    let user = headers.get("cookie").and_then(|cookie| cookie.to_str().ok()?.strip_prefix("user="));
    Ok(Json(json!({ "owner": user.ok_or(StatusCode::UNAUTHORIZED)?, "items": [] })))
}

async fn advise() -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let words = "the blue one suits you".split(' ').map(|word| json!({ "word": word }).to_string());
    Sse::new(stream::iter(words.chain(["[DONE]".to_owned()])).then(|data| async move {
        tokio::time::sleep(Duration::from_millis(20)).await;
        Ok(Event::default().data(data))
    }))
}

async fn say(State(chat): State<Chat>, text: String) -> StatusCode {
    let _ = chat.send(text.into());
    StatusCode::CREATED
}

async fn listen(State(chat): State<Chat>, upgrade: WebSocketUpgrade) -> axum::response::Response {
    let mut inbox = chat.subscribe();
    upgrade.read_buffer_size(4096).on_upgrade(async move |mut socket: WebSocket| {
        while let Ok(text) = inbox.recv().await
            && socket.send(axum::extract::ws::Message::Text(text)).await.is_ok()
        {}
    })
}

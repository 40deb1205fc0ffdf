//! Serves a running test's metrics to Prometheus.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::report::render::prometheus::Metrics;
use crate::{Result, lock, refuse, report};

/// Scrapers take descriptors that the load may need, so they are few and brief.
const MAX_SCRAPERS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(10);

/// Reads a port, which is on loopback, or a whole address.
pub(crate) fn address(text: &str) -> report::Result<SocketAddr> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    match port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse()) {
        Ok(address) if SocketAddr::port(&address) > 0 => Ok(address),
        _ => refuse!("`{text}` is not a port such as 9464, or an address such as 0.0.0.0:9464"),
    }
}

pub(crate) fn listen(address: SocketAddr) -> Result<std::net::TcpListener> {
    match std::net::TcpListener::bind(address) {
        Ok(listener) => Ok(listener),
        Err(cause) => refuse!("cannot serve metrics on {address}: {cause}; name another port"),
    }
}

/// A `/metrics` page on a thread of its own. Dropping it frees the port.
pub(crate) struct Exporter {
    /// The totals, which the recorder's thread adds to.
    pub metrics: Arc<Mutex<Metrics>>,
    serving: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Exporter {
    pub fn start(address: SocketAddr, run: &str) -> Result<Self> {
        let listener = listen(address)?;
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _inside = runtime.enter();
            TcpListener::from_std(listener)?
        };
        let (metrics, (stop, stopped)) =
            (Arc::new(Mutex::new(Metrics::new(run))), oneshot::channel());
        let accepting = accept(listener, metrics.clone());
        let thread = std::thread::Builder::new().name("metrics".into()).spawn(move || {
            runtime.spawn(accepting);
            let _ = runtime.block_on(stopped);
        })?;
        Ok(Self { metrics, serving: Some((stop, thread)) })
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.serving.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn accept(listener: TcpListener, metrics: Arc<Mutex<Metrics>>) {
    let mut scrapers = JoinSet::new();
    loop {
        if scrapers.len() >= MAX_SCRAPERS {
            scrapers.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => drop(scrapers.spawn(answer(stream, metrics.clone()))),
            // The load has every descriptor; trying again at once would take its CPU too.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn answer(stream: TcpStream, metrics: Arc<Mutex<Metrics>>) {
    let page = service_fn(|request: http::Request<_>| {
        let (status, text) = match request.uri().path() {
            "/metrics" => (StatusCode::OK, lock(&metrics).to_string()),
            _ => (StatusCode::NOT_FOUND, "The metrics are at /metrics.\n".to_owned()),
        };
        let mut response = Response::new(Full::new(Bytes::from(text)));
        *response.status_mut() = status;
        let format = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, format);
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let serving =
        http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), page);
    let _ = tokio::time::timeout(PATIENCE, serving).await;
}

//! Runs a test in this process, against servers on threads of their own.

use std::net::TcpListener;

use axum::Router;
use perfkit::report::judge::{Figures, TestResult};
use perfkit::report::record::Blame;
use perfkit::{Endpoint, Result, Session, Test, Verdict};
use rustls::pki_types::pem::PemObject;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};

pub struct Ran {
    pub result: TestResult,
    pub dir: TempDir,
}

pub fn run(body: impl AsyncFnOnce(&Test) -> Result<()> + Send + 'static) -> Ran {
    let dir = tempfile::tempdir().unwrap();
    let run = Session::open(Some(dir.path()), Some(1), None).unwrap().run("case", body).unwrap();
    Ran { result: run.result.tests.into_iter().next().unwrap(), dir }
}

impl Ran {
    pub fn codes(&self) -> Vec<&str> {
        self.result.reasons.iter().map(|reason| reason.code.as_str()).collect()
    }

    pub fn series(&self, name: &str) -> &Figures {
        self.result.series.get(name).unwrap_or_else(|| panic!("no {name} in {:#?}", self.result))
    }

    /// Ok, failed, throttled and missed.
    pub fn outcomes(&self, name: &str) -> [u64; 4] {
        let series = self.series(name);
        assert_eq!(series.scheduled, series.ok + series.failed + series.throttled + series.missed);
        [series.ok, series.failed, series.throttled, series.missed]
    }

    pub fn message(&self, code: &str) -> &str {
        let reason = self.result.reasons.iter().find(|reason| reason.code == code);
        &reason.unwrap_or_else(|| panic!("no {code} in {:#?}", self.result.reasons)).message
    }

    #[track_caller]
    pub fn assert_passed(&self) {
        assert_eq!(self.result.reasons, []);
    }

    /// Demands a pass, or a run that is invalid because of the generator's own delay.
    #[track_caller]
    pub fn assert_server_not_blamed(&self) {
        assert_ne!(self.result.verdict, Verdict::Fail, "{:#?}", self.result.reasons);
        assert!(!self.codes().contains(&"refused"), "{:#?}", self.result.reasons);
    }

    /// Demands a reason with this code that is the server's doing.
    #[track_caller]
    pub fn assert_server_blamed(&self, code: &str) {
        let reasons = &self.result.reasons;
        let blamed = reasons.iter().any(|r| r.code == code && r.blame == Blame::Server);
        assert!(blamed, "the server is not blamed for {code} in {reasons:#?}");
    }

    /// The number of requests that were sent once more on a new connection.
    pub fn retries(&self) -> u64 {
        self.result.series.get("retries").map_or(0, |retries| retries.ok)
    }
}

/// Runs `serve` on a free loopback port, until this process ends.
pub fn listen(serve: impl AsyncFnOnce(tokio::net::TcpListener) + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    listener.set_nonblocking(true).unwrap();
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { serve(listener.try_into().unwrap()).await });
    });
    port
}

pub fn serve(app: Router) -> Endpoint {
    use axum::serve::ListenerExt;
    let port = listen(async |listener| {
        axum::serve(listener.tap_io(|tcp| tcp.set_nodelay(true).unwrap()), app).await.unwrap();
    });
    Endpoint::new(&format!("http://127.0.0.1:{port}"))
}

/// A server that reads a request's head, and leaves the rest to `answer`.
pub fn raw<F: Future + Send + 'static>(
    answer: impl Fn(tokio::net::TcpStream) -> F + Copy + Send + 'static,
) -> Endpoint {
    let port = listen(async move |listener| {
        while let Ok((mut tcp, _)) = listener.accept().await {
            tokio::spawn(async move {
                if tcp.read(&mut [0; 4096]).await.is_ok_and(|read| read > 0) {
                    answer(tcp).await;
                }
            });
        }
    });
    Endpoint::new(&format!("http://127.0.0.1:{port}"))
}

/// A server that leaves each connection to `converse`, with its number, counted from 0.
pub fn each_connection<F: Future<Output: Send> + Send + 'static>(
    converse: impl FnOnce(usize, tokio::net::TcpStream) -> F + Clone + Send + 'static,
) -> Endpoint {
    let port = listen(async move |listener| {
        for number in 0.. {
            let (tcp, _) = listener.accept().await.unwrap();
            tcp.set_nodelay(true).unwrap();
            tokio::spawn(converse.clone()(number, tcp));
        }
    });
    Endpoint::new(&format!("http://127.0.0.1:{port}"))
}

/// Reads the head of the next request, and gives its path without the first slash.
pub async fn next_path(stream: &mut (impl AsyncRead + Unpin)) -> Option<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.ok()?);
    }
    Some(String::from_utf8(head).ok()?.split(' ').nth(1)?[1..].to_owned())
}

/// A response that succeeds and leaves its connection open.
pub const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

/// Whether the condition comes to hold within five seconds.
pub async fn soon(holds: impl Fn() -> bool) -> bool {
    for _ in 0..500 {
        if holds() {
            return true;
        }
        sleep_ms(10).await;
    }
    false
}

pub async fn sleep_ms(ms: u64) {
    tokio::time::sleep(std::time::Duration::from_millis(ms)).await;
}

/// The app behind TLS, with a certificate that only the given trust accepts.
pub fn serve_tls(app: Router) -> (Endpoint, perfkit::Trust) {
    let plain = serve(app).url("").replace("http://", "");
    let (acceptor, trust) = tls_acceptor();
    let port = listen(async move |listener| {
        while let Ok((tcp, _)) = listener.accept().await {
            let (accepting, plain) = (acceptor.accept(tcp), plain.clone());
            tokio::spawn(async move {
                let mut behind = tokio::net::TcpStream::connect(plain).await?;
                tokio::io::copy_bidirectional(&mut accepting.await?, &mut behind).await
            });
        }
    });
    (Endpoint::new(&format!("https://localhost:{port}")), trust)
}

/// The server's side of TLS for `localhost`, and the trust that accepts it.
pub fn tls_acceptor() -> (tokio_rustls::TlsAcceptor, perfkit::Trust) {
    let made = perfkit::SelfSigned::new("localhost").unwrap();
    let certificate = PemObject::from_pem_slice(made.certificate.as_bytes()).unwrap();
    let key = PemObject::from_pem_slice(made.key.as_bytes()).unwrap();
    let config =
        rustls::ServerConfig::builder_with_provider(rustls_graviola::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![certificate], key).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(config));
    (acceptor, perfkit::Trust::pem(&made.certificate).unwrap())
}

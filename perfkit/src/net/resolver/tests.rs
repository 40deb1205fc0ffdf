//! Only `localhost` is really looked up, and only listeners of these tests are connected to.

use std::collections::BTreeMap;
use std::future::{pending, ready};
use std::process::Command;
use std::sync::mpsc;

use libc::{EADDRINUSE, EADDRNOTAVAIL, EAFNOSUPPORT, ECONNREFUSED, EMFILE, ENETUNREACH, ENOBUFS};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::*;

const V6: SocketAddr = SocketAddr::new(IpAddr::V6(std::net::Ipv6Addr::LOCALHOST), 80);

fn v4(last: u8) -> SocketAddr {
    SocketAddr::from(([127, 0, 0, last], 80))
}

fn fixed(addresses: &[SocketAddr]) -> Resolver {
    let addresses = addresses.to_vec();
    Resolver::with_lookup("shop.test", 80, Box::new(move |_, _| Ok(addresses.clone())))
}

/// Each look-up blocks until the test sends its result.
fn scripted() -> (Resolver, mpsc::Sender<io::Result<Vec<SocketAddr>>>) {
    let (sender, receiver) = mpsc::channel();
    let receiver = Mutex::new(receiver);
    let lookup = move |_: &str, _| receiver.lock().unwrap().recv().unwrap_or(Ok(Vec::new()));
    (Resolver::with_lookup("shop.test", 80, Box::new(lookup)), sender)
}

async fn choose(resolver: &Resolver) -> io::Result<SocketAddr> {
    resolver.connect(|address| ready(Ok(address))).await
}

/// The error when each family fails with its code.
async fn fail(resolver: &Resolver, ipv6: i32, ipv4: i32) -> io::Error {
    let code = |address: SocketAddr| if address.is_ipv6() { ipv6 } else { ipv4 };
    let open = |address| ready(Err::<(), _>(io::Error::from_raw_os_error(code(address))));
    resolver.connect(open).await.unwrap_err()
}

async fn end_of_lookup(resolver: &Resolver) {
    while resolver.name.state().looking_up {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

#[tokio::test]
async fn connections_are_spread_evenly_over_the_addresses_that_accept() {
    let any_port = |last| SocketAddr::new(v4(last).ip(), 0);
    let one = TcpListener::bind(any_port(1)).await.unwrap();
    let three = TcpListener::bind(any_port(3)).await.unwrap();
    // A socket that is bound but does not listen refuses connections, and keeps its port.
    let two = TcpSocket::new_v4().unwrap();
    two.bind(any_port(2)).unwrap();
    let addresses = [one.local_addr(), two.local_addr(), three.local_addr()].map(Result::unwrap);
    let resolver = fixed(&addresses);
    let shares = async || {
        let mut counts = BTreeMap::new();
        for _ in 0..30 {
            let tcp = resolver.connect(TcpStream::connect).await.unwrap();
            *counts.entry(tcp.peer_addr().unwrap()).or_insert(0) += 1;
        }
        Vec::from_iter(counts.into_values())
    };
    assert_eq!(shares().await, [15, 15]);
    let _two = two.listen(128).unwrap();
    assert_eq!(shares().await, [10, 10, 10]);
}

#[tokio::test]
async fn resolvers_begin_at_different_addresses() {
    let mut firsts = std::collections::BTreeSet::new();
    for _ in 0..60 {
        firsts.insert(choose(&fixed(&[v4(1), v4(2), v4(3)])).await.unwrap());
    }
    assert_eq!(firsts.len(), 3);
}

#[tokio::test]
async fn the_family_that_works_is_kept_until_it_stops_working() {
    let resolver = fixed(&[V6, v4(1), v4(2)]);
    let tried = Mutex::new(Vec::new());
    let connect = async |ipv6_works: bool| {
        let open = |address: SocketAddr| {
            tried.lock().unwrap().push(address.is_ipv6());
            let works = address.is_ipv6() == ipv6_works;
            ready(if works { Ok(()) } else { Err(io::ErrorKind::ConnectionRefused.into()) })
        };
        resolver.connect(open).await.unwrap();
        std::mem::take(&mut *tried.lock().unwrap())
    };
    assert_eq!(connect(false).await, [true, false]);
    assert_eq!(connect(false).await, [false]);
    assert_eq!(connect(true).await, [false, false, true]);
    assert_eq!(connect(true).await, [true]);
}

#[tokio::test]
async fn a_family_that_never_responds_does_not_hide_the_other() {
    let resolver = fixed(&[V6, v4(1)]);
    let open = async |address: SocketAddr| match address {
        SocketAddr::V4(_) => Ok(address),
        SocketAddr::V6(_) => pending().await,
    };
    assert_eq!(resolver.connect(open).await.unwrap(), v4(1));
    assert_eq!(choose(&resolver).await.unwrap(), v4(1));
}

#[tokio::test]
async fn a_slow_family_is_still_awaited_when_the_other_refuses() {
    let refused = Notify::new();
    let open = async |address: SocketAddr| {
        if address.is_ipv4() {
            refused.notify_one();
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        refused.notified().await;
        Ok(address)
    };
    assert_eq!(fixed(&[V6, v4(1)]).connect(open).await.unwrap(), V6);
}

#[tokio::test]
async fn connections_that_open_together_share_one_lookup_and_its_failure() {
    let (resolver, script) = scripted();
    let resolver = Arc::new(resolver);
    let together = async |result| {
        // Spawning also proves that the future can be sent between threads.
        let spawn = |resolver: Arc<_>| tokio::spawn(async move { choose(&resolver).await });
        let (started, mut tasks) = (spawn(resolver.clone()), Vec::new());
        tasks.extend((0..50).map(|_| spawn(resolver.clone())));
        // Tasks first run in the order of their spawning, so all are waiting once this has run.
        tokio::spawn(async {}).await.unwrap();
        started.abort();
        script.send(result).unwrap();
        let mut results = Vec::new();
        for task in tasks {
            results.push(task.await.unwrap().map_err(|error| error.to_string()));
        }
        results.dedup();
        results
    };
    let message = "the host `shop.test` could not be looked up: no such name";
    assert_eq!(together(Err(io::Error::other("no such name"))).await, [Err(message.into())]);
    assert_eq!(together(Ok(vec![v4(1)])).await, [Ok(v4(1))]);
    assert_eq!(choose(&resolver).await.unwrap(), v4(1));
}

#[tokio::test]
async fn a_refresh_delays_no_connection_and_a_failed_one_keeps_the_addresses() {
    let (mut resolver, script) = scripted();
    resolver.refresh_after = Duration::MAX;
    script.send(Ok(vec![v4(1)])).unwrap();
    for _ in 0..2 {
        assert_eq!(choose(&resolver).await.unwrap(), v4(1));
        assert!(!resolver.name.state().looking_up);
    }
    resolver.refresh_after = Duration::ZERO;
    for result in [Err(io::Error::other("timed out")), Ok(Vec::new()), Ok(vec![v4(2)])] {
        assert_eq!(choose(&resolver).await.unwrap(), v4(1));
        assert_eq!(choose(&resolver).await.unwrap(), v4(1));
        script.send(result).unwrap();
        end_of_lookup(&resolver).await;
    }
    assert_eq!(choose(&resolver).await.unwrap(), v4(2));
}

#[tokio::test]
async fn an_ip_literal_is_never_looked_up() {
    for (host, address) in [("127.0.0.2", v4(2)), ("::1", V6), ("[::1]", V6)] {
        let mut resolver = Resolver::with_lookup(host, 80, Box::new(|_, _| Ok(vec![v4(3)])));
        resolver.refresh_after = Duration::ZERO;
        assert_eq!(choose(&resolver).await.unwrap(), address);
        let state = resolver.name.state();
        assert!(!state.looking_up && state.looked_up.is_none());
    }
}

#[tokio::test]
async fn ipv6_being_off_is_not_taken_for_a_lack_of_ports() {
    let without_ipv6 = |addresses| Resolver { can_use: |to| to.is_ipv4(), ..fixed(addresses) };
    let orders = [[V6, v4(1)], [v4(1), V6]];
    for both in &orders {
        for code in [EADDRNOTAVAIL, EAFNOSUPPORT, ENETUNREACH] {
            let error = fail(&without_ipv6(both), code, ECONNREFUSED).await;
            assert_eq!(error.raw_os_error(), Some(ECONNREFUSED));
        }
    }
    for code in [EADDRNOTAVAIL, EAFNOSUPPORT] {
        let error = fail(&without_ipv6(&[V6]), code, 0).await;
        assert_eq!(error.raw_os_error(), None);
        assert!(error.to_string().contains("cannot reach ::1, because IPv6 is off"), "{error}");
    }
}

#[tokio::test]
async fn real_exhaustion_keeps_its_code() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let resolver = fixed(&[V6, listener.local_addr().unwrap()]);
    for code in [EADDRNOTAVAIL, EADDRINUSE, EMFILE, libc::ENFILE, ENOBUFS, libc::ENOMEM] {
        assert_eq!(fail(&resolver, ECONNREFUSED, code).await.raw_os_error(), Some(code));
    }
    let (resolver, script) = scripted();
    script.send(Err(io::Error::from_raw_os_error(EMFILE))).unwrap();
    assert_eq!(choose(&resolver).await.unwrap_err().raw_os_error(), Some(EMFILE));
}

/// It runs again in a process of its own, so that other tests keep their descriptors.
#[tokio::test]
async fn the_systems_lookup_tells_when_it_had_no_descriptor() {
    const INNER: &str = "PERFKIT_TEST_FEW_DESCRIPTORS";
    if std::env::var_os(INNER).is_none() {
        let output = Command::new("sh")
            .args(["-c", "ulimit -n 64 && exec \"$@\"", "sh"])
            .arg(std::env::current_exe().unwrap())
            .arg("the_systems_lookup_tells_when_it_had_no_descriptor")
            .env(INNER, "1")
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
    let files = Vec::from_iter(std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()));
    let resolver = Resolver::new("localhost", 80);
    // Some C libraries know `localhost` without opening anything.
    if let Err(error) = choose(&resolver).await {
        assert_eq!(error.raw_os_error(), Some(EMFILE), "{error}");
    }
    drop(files);
    assert!(choose(&resolver).await.unwrap().ip().is_loopback());
}

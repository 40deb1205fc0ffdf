//! What a test can put in place of perfkit's own parts: steps, targets, listeners and sockets.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context as TaskContext, Poll};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::ws::{self, WebSocketUpgrade};
use perfkit::prelude::*;
use perfkit::{
    Arrival, Failure, Listener, Message, Presence, Receipt, Socket, Step, Target, Tracker,
};
use tokio::io::AsyncWriteExt;

use crate::rig::{OK, each_connection, next_path, run, serve};

/// Each thread counts its own arrivals, and reports the count when its state is dropped.
#[derive(Default)]
struct Counting {
    counts: Arc<Mutex<Vec<u64>>>,
    prepared_early: Arc<AtomicU64>,
    cannot_start: bool,
}

struct ThreadCount(Cell<u64>, Arc<Mutex<Vec<u64>>>);

impl Drop for ThreadCount {
    fn drop(&mut self) {
        self.1.lock().unwrap().push(self.0.get());
    }
}

impl Step for Counting {
    type Thread = ThreadCount;
    type Prepared = u64;

    async fn start_thread(&self) -> Result<ThreadCount> {
        ensure!(!self.cannot_start, "no channel");
        Ok(ThreadCount(0.into(), self.counts.clone()))
    }

    fn prepare(&self, _: &ThreadCount, arrival: &Arrival, _: Option<&Data>) -> u64 {
        self.prepared_early.fetch_add((Instant::now() < arrival.due()).into(), SeqCst);
        arrival.number()
    }

    async fn perform(
        &self,
        own: &ThreadCount,
        number: u64,
        user: &mut User,
    ) -> Result<(), Failure> {
        assert_eq!(number, user.arrival().number());
        own.0.update(|count| count + 1);
        Ok(())
    }
}

#[test]
fn a_step_of_the_tests_own_has_state_on_each_thread_and_prepares_before_its_due_time() {
    let step = Counting::default();
    let (counts, early) = (step.counts.clone(), step.prepared_early.clone());
    let ran = run(async move |t| {
        t.load(Profile::constant("10/s").window("2s")).threads(2).run(step).await?;
        ensure!(*counts.lock().unwrap() == [10, 10], "the threads counted {counts:?}");
        Ok(())
    });
    ran.assert_passed();
    assert!(early.load(SeqCst) > 0);
}

#[test]
fn nothing_runs_if_a_steps_thread_cannot_start() {
    let step = Counting { cannot_start: true, ..Counting::default() };
    let ran = run(async move |t| t.load(Profile::smoke()).run(step).await);
    assert_eq!((ran.message("error"), ran.outcomes("all")), ("no channel", [0; 4]));
}

#[test]
fn a_loads_target_can_be_swapped_and_each_side_keeps_its_connection() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let [blue, green] = ["blue", "green"].map(|name| {
        let heard = heard.clone();
        each_connection(async move |connection, mut tcp| {
            while next_path(&mut tcp).await.is_some() {
                heard.lock().unwrap().push((name, connection));
                tcp.write_all(OK).await?;
            }
            std::io::Result::Ok(())
        })
    });
    let target = Target::new([&blue, &green]);
    assert!(target.select(2).is_err());
    let ran = run(async move |t| {
        let load = t.load(Profile::users(1).iterations(4)).target(&target);
        load.run(async move |user: &mut User| {
            target.select(user.arrival().number() as usize % 2)?;
            user.send(blue.get("/")).await.map(drop)
        })
        .await
    });
    ran.assert_passed();
    assert_eq!(*heard.lock().unwrap(), [("blue", 0), ("green", 0), ("blue", 0), ("green", 0)]);
}

#[test]
fn a_request_can_go_over_a_unix_socket() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shop.sock");
    let ran = run(async move |t| {
        let app = Router::new().fallback(async || "over a Unix socket");
        tokio::spawn(axum::serve(tokio::net::UnixListener::bind(&path)?, app).into_future());
        let request = Request::get("http://shop.invalid/").unix_socket(&path).expect_body("Unix");
        t.load(Profile::users(2).iterations(6)).run(request).await
    });
    ran.assert_passed();
    assert_eq!(ran.outcomes("all"), [6, 0, 0, 0]);
}

/// Counts down with a server that echoes, and closes the socket at 0.
struct Countdown(Vec<u32>);

impl Listener for Countdown {
    fn receive(&mut self, message: Message, _: Receipt, outgoing: &mut Vec<Message>) -> Result<()> {
        let number: u32 = message.to_text()?.parse()?;
        self.0.push(number);
        outgoing.extend(number.checked_sub(1).map(|next| Message::text(next.to_string())));
        Ok(())
    }

    fn poll_send(&mut self, _: &mut TaskContext<'_>) -> Poll<Result<Option<Message>>> {
        if self.0.last() == Some(&0) { Poll::Ready(Ok(None)) } else { Poll::Pending }
    }
}

#[tokio::test]
async fn a_listener_replies_and_closes_its_socket_in_good_order() {
    let (closed, mut close_codes) = tokio::sync::mpsc::unbounded_channel();
    let echo = async move |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async move |mut socket| {
            while let Some(Ok(message)) = socket.recv().await {
                match message {
                    ws::Message::Close(frame) => {
                        closed.send(frame.map(|frame| frame.code)).unwrap()
                    }
                    message => socket.send(message).await.unwrap(),
                }
            }
        })
    };
    let request = serve(Router::new().fallback(echo)).ws("/");
    let (mut socket, mut countdown) =
        (Socket::open(&request).await.unwrap(), Countdown(Vec::new()));
    socket.send(Message::text("3")).await.unwrap();
    socket.listen(&mut countdown).await.unwrap();
    assert_eq!((countdown.0, close_codes.recv().await), (vec![3, 2, 1, 0], Some(Some(1000))));
    // A plain WebSocket can still be opened and kept in a task of any runtime.
    tokio::spawn(async move { request.connect().await }).await.unwrap().unwrap();
}

#[test]
fn a_recipient_that_is_absent_is_owed_nothing_and_must_receive_nothing() {
    for (reaches_absent, codes) in [(false, vec![]), (true, vec!["unexpected"])] {
        let ran = run(async move |t| {
            let tracker = Tracker::new();
            let [present, absent] = ["present", "absent"].map(|name| tracker.recipient(name));
            absent.set_presence(Presence::Absent);
            let audience = tracker.audience([&present, &absent]);
            let load = t.load(Profile::smoke()).track(&tracker).timeout(Duration::from_secs(5));
            load.run(async move |user: &mut User| {
                audience.expect(user.arrival(), "news").accepted();
                present.receive("news", Receipt::now());
                if reaches_absent {
                    absent.receive("news", Receipt::now());
                }
                Ok(())
            })
            .await
        });
        assert_eq!(ran.codes(), codes);
    }
}

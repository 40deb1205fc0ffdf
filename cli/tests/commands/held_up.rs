//! A generator that is stopped or starved never fails a healthy server. A server that stalls fails.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

use crate::rig::{Ended, Rig};
use crate::subject::Subject;

const HOLD: Duration = Duration::from_secs(3);
const TIMEOUT: &str = "http://SUBJECT/after/400 --rate 20/s --timeout 2s";
const CAPPED: &str = "http://SUBJECT/after/250 --rate 20/s --connections 8 --threshold p95<1500ms";
const CAPPED_TIMEOUT: &str = "http://SUBJECT/after/250 --rate 20/s --connections 8 --timeout 2s";
const USERS: &str = "http://SUBJECT/after/400 --users 4 --threshold rps>=6";
const FANOUT: &str =
    "http://SUBJECT/publish --rate 20/s --body {{id}} --subscribe ws://SUBJECT/feed";

/// Runs a load, and calls `disturb` with its process once it has begun.
fn disturbed(through: &str, load: &str, disturb: impl FnOnce(&Subject, Pid)) -> Ended {
    let (rig, subject) = (Rig::new(), Subject::open());
    let child = rig.start(through, &subject.aim(&format!("run {load} --abort never")));
    subject.await_load();
    disturb(&subject, Pid::from_child(&child));
    rig.finish(child)
}

fn generator_stopped(load: &str) -> Ended {
    disturbed("", &format!("{load} --duration 5s"), |_, generator| {
        kill_process(generator, Signal::STOP).unwrap();
        sleep(HOLD);
        kill_process(generator, Signal::CONT).unwrap();
    })
}

fn server_stalled(load: &str) -> Ended {
    disturbed("", &format!("{load} --duration 5s"), |subject, _| subject.stall(HOLD))
}

/// Runs the load twice at once: with the generator stopped, and with the server stalled.
fn assert_only_the_servers_stall_fails(load: &str, code: &str) {
    scope(|threads| {
        threads.spawn(|| server_stalled(load).assert_server_blamed(code));
        generator_stopped(load).assert_server_not_blamed();
    });
}

#[test]
fn timeouts_are_the_servers_only_if_it_stalled() {
    assert_only_the_servers_stall_fails(TIMEOUT, "timeout");
}

#[test]
fn a_queue_for_capped_connections_is_the_servers_only_if_it_stalled() {
    assert_only_the_servers_stall_fails(CAPPED, "threshold");
}

#[test]
fn timeouts_in_a_queue_for_capped_connections_are_the_servers_only_if_it_stalled() {
    assert_only_the_servers_stall_fails(CAPPED_TIMEOUT, "timeout");
}

#[test]
fn low_throughput_of_users_is_the_servers_only_if_it_stalled() {
    assert_only_the_servers_stall_fails(USERS, "threshold");
}

#[test]
fn subscribers_that_miss_a_ping_while_stopped_do_not_fail_the_server() {
    let load = format!("{FANOUT} --reply ping=pong --timeout 2s");
    let ended = generator_stopped(&load);
    ended.assert_server_not_blamed();
    assert!(ended.figure("delivery", "failed") > 0.0, "nobody was cut off\n{}", ended.printed);
}

#[test]
fn subscribers_that_are_cut_off_while_the_generator_runs_fail_the_server() {
    // Without `--reply`, the server's pings go unanswered.
    let ended = disturbed("", &format!("{FANOUT} --duration 4s --timeout 2s"), |_, _| {});
    ended.assert_server_blamed("connection");
    ended.assert_server_blamed("lost");
}

#[test]
fn deliveries_that_a_stalled_server_sends_in_one_burst_fail_it() {
    let load = format!("{FANOUT} --reply ping=pong --threshold 'p95<1s for delivery'");
    server_stalled(&load).assert_server_blamed("threshold");
}

#[test]
fn a_servers_errors_fail_it_although_the_generator_was_stopped() {
    generator_stopped("http://SUBJECT/broken --rate 20/s").assert_server_blamed("status");
}

/// Runs the load at a low priority, on a core that it shares with four busy loops.
fn starved(load: &str) -> Ended {
    let (number, mut core) = (sched_getcpu(), CpuSet::new());
    core.set(number);
    disturbed(
        &format!("taskset -c {number} nice -n 15"),
        &format!("{load} --duration 3s"),
        |_, _| {
            let began = Instant::now();
            let spin = || {
                sched_setaffinity(None, &core).unwrap();
                while began.elapsed() < HOLD {}
            };
            scope(|threads| (0..4).for_each(|_| drop(threads.spawn(spin))));
        },
    )
}

/// The loads run in turn, so that the busy loops never take more than one core from other tests.
#[test]
fn a_starved_generator_does_not_fail_a_healthy_server() {
    let deliveries = "--subscribers 200 --reply ping=pong --threshold 'mean<300ms for delivery'";
    starved("http://SUBJECT/after/50 --users 200 --threshold mean<300ms")
        .assert_server_not_blamed();
    starved(&format!("{FANOUT} {deliveries}")).assert_server_not_blamed();
}

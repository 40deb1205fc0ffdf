//! uvicorn and nginx close connections that they have kept alive, and are healthy all the same.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use perfkit::Endpoint;
use perfkit::prelude::*;
use rustix::process::{Pid, Signal, kill_process};

use crate::rig::{Ran, run, sleep_ms};

const USERS: u32 = 50;
const APP: &str = r#"
"""Responds 200, or 409 to a path under /once that it has seen before."""

from collections.abc import Awaitable, Callable

Message = dict[str, object]
seen: set[str] = set()


async def app(
    scope: Message,
    receive: Callable[[], Awaitable[Message]],
    send: Callable[[Message], Awaitable[None]],
) -> None:
    while (await receive()).get("more_body"):
        pass
    path = str(scope["path"])
    status = 409 if path.startswith("/once") and path in seen else 200
    seen.add(path)
    headers = [(b"content-length", b"0")]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body"})
"#;

/// Each user rests for as long as uvicorn keeps an idle connection, which it does not state.
fn against_uvicorn(request: fn(&Endpoint) -> Request) -> Ran {
    run(async move |t| {
        let arguments =
            "app:app --app-dir {dir} --port {port} --lifespan off --timeout-keep-alive 1";
        let uvicorn = Server::new("uvicorn").args(arguments.split(' ')).file("app.py", APP);
        let uvicorn = t.start(uvicorn.ready_at("/")).await?;
        let profile = Profile::users(USERS).think("1s").iterations(u64::from(USERS) * 6);
        t.load(profile).run(request(&uvicorn)).await
    })
}

#[test]
fn uvicorn_gives_no_errors_to_a_get() {
    let ran = against_uvicorn(|uvicorn| uvicorn.get("/"));
    ran.assert_passed();
    assert_eq!(ran.outcomes("all"), [300, 0, 0, 0]);
}

#[test]
fn uvicorn_gives_no_errors_to_a_post_with_an_idempotency_key() {
    let ran = against_uvicorn(|uvicorn| {
        uvicorn.post("/").header("Idempotency-Key", "{{id}}").body("an order")
    });
    ran.assert_passed();
    assert_eq!(ran.outcomes("all"), [300, 0, 0, 0]);
}

/// The limit is unknown until uvicorn first closes a connection, so one round may lose the race.
#[test]
fn uvicorn_never_gets_a_post_twice_and_resets_few_of_them() {
    let ran = against_uvicorn(|uvicorn| uvicorn.post("/once/{{id}}").body("an order"));
    let [ok, failed, ..] = ran.outcomes("all");
    assert_eq!((ok + failed, ran.retries()), (300, 0));
    assert!(failed <= USERS.into(), "{:#?}", ran.result.reasons);
    for reason in &ran.result.reasons {
        assert!(reason.code == "reset" && reason.message.contains("keep-alive"), "{reason:#?}");
    }
}

const NGINX: &str = r#"
daemon off;
pid PID_FILE;
events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {
        listen 127.0.0.1:{port};
        return 200 $pid;
    }
}
"#;

#[test]
fn an_nginx_that_is_reloaded_during_the_load_gives_no_errors() {
    let workers = Arc::new(Mutex::new(HashSet::new()));
    let seen = workers.clone();
    let ran = run(async move |t| {
        let folder = tempfile::tempdir()?;
        let pid_file = folder.path().join("nginx.pid");
        let configuration = NGINX.replace("PID_FILE", &pid_file.to_string_lossy());
        let nginx = Server::new("nginx").args(["-p", "{dir}", "-c", "nginx.conf", "-e", "stderr"]);
        let nginx = t.start(nginx.file("nginx.conf", configuration).ready_at("/")).await?;
        let master = Pid::from_raw(std::fs::read_to_string(pid_file)?.trim().parse()?).unwrap();
        let reload = async {
            for _ in 0..6 {
                sleep_ms(300).await;
                kill_process(master, Signal::HUP)?;
            }
            Ok(())
        };
        let request = nginx.get("/").check(move |response| {
            seen.lock().unwrap().insert(response.text().into_owned());
            Ok(())
        });
        let load = t.load(Profile::users(20).window("2500ms")).run(request);
        tokio::try_join!(load, reload).map(drop)
    });
    ran.assert_passed();
    assert!(workers.lock().unwrap().len() > 1, "nginx was never reloaded");
}

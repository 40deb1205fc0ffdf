//! Plants a secret in each possible source, and has the server echo everything that it is sent.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use axum::Router;
use axum::extract::ws::{CloseFrame, Message, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use perfkit::prelude::*;
use perfkit::{
    Data, Events, Fanout, Flow, Generated, Request, Server, Session, Subscription, Variables,
};

/// Every secret holds this, which only base64 spells differently.
const MARK: &str = "PLANTED";
const ARGUMENTS: [&str; 3] =
    ["--exact", "secrets::none_reaches_the_console_or_any_file_of_the_run", "--nocapture"];

/// This test's program is also the server, and the run whose console is read.
#[test]
fn none_reaches_the_console_or_any_file_of_the_run() {
    if let Ok(port) = env::var("ECHO_PORT") {
        return serve(&port);
    } else if let Ok(out) = env::var("ECHO_RUN") {
        let session = Session::open(Some(Path::new(&out)), None, None).unwrap();
        let run = session.run("planted", plant).unwrap();
        return println!("{}", perfkit::report::render::console::run(&run.result));
    }
    let out = tempfile::tempdir().unwrap();
    let mut run = Command::new(env::current_exe().unwrap());
    run.args(ARGUMENTS).env("ECHO_RUN", out.path());
    let output =
        run.env("NAMED", "PLANTED env/1").env("AMBIENT_TOKEN", "PLANTED-2").output().unwrap();
    let console = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{console}");

    let files = read_all(out.path());
    for (place, text) in [("the console", &console), ("the run", &files)] {
        // The part of the mark's base64 that its neighbours do not change, at each alignment.
        for form in [MARK, "UExBTlRF", "BMQU5URU", "QTEFOVEVE"] {
            assert_eq!(text.lines().find(|line| line.contains(form)), None, "in {place}");
        }
    }
    for echo in [
        "Forbidden: echo /body",
        "Forbidden: echo /flow/***",
        "Forbidden: echo /built",
        "to /again?",
        "an error event came: echo /events",
        "closed it with bye *** ***",
        "GET /own/***",
        "log: issued ***",
        "log: echo /flow/***",
        "log: starting with ***",
        "the step saw ***",
        "noted *** ***",
    ] {
        assert!(files.contains(echo), "`{echo}` is not in the run\n{console}");
    }
    assert!(console.contains("echo /body") && console.contains("now ***"), "{console}");
}

fn read_all(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| read_all(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned(),
    }
}

async fn plant(t: &Test) -> Result<()> {
    let server = Server::new(env::current_exe()?).args(ARGUMENTS).env("ECHO_PORT", "{port}");
    let server = t.start(server.env("SIGNING_KEY", "PLANTED-3")).await?;
    let file = tempfile::Builder::new().suffix(".csv").tempfile()?;
    let rows = (0..5).map(|row| format!("\"{row}PLANTED \"\"pw\",{row}PLANTED-t,{row}PLANTED-q\n"));
    fs::write(&file, format!("password,tenant,ref\n{}", String::from_iter(rows)))?;
    let data = Data::csv(&file)?;
    let load = || t.load(Profile::smoke_rows()).data(data.clone());
    let mut login = Variables::default();
    login.set("shared", "PLANTED-4");
    t.secret("PLANTED-5");
    t.phase("now PLANTED-5");
    t.note("noted PLANTED-5 PLANTED-2");
    t.fact("given", "PLANTED-5");

    let body = r#"["{{data.password}}","{{env.NAMED}}","{{var.shared}}",{"secret":"PLANTED-6"}]"#;
    for path in ["/body", "/redirect", "/events"] {
        let url = server.url(&format!("{path}?a=PLANTED-7&b={{{{data.ref}}}}"));
        let request = Request::post(&url.replace("//", "//me:PLANTED-8@"))
            .header("x-tenant", "{{data.tenant}}")
            .header("x-fixed", "PLANTED-9")
            .header("cookie", "a=PLANTED-10")
            .body(body)
            .bind(&login);
        let request =
            if path == "/events" { request.events(Events::until("[DONE]")) } else { request };
        load().run(request).await?;
    }
    let flow = Flow::new()
        .then_capture(server.post("/login?for={{user}}"), [("ticket", "/ticket".parse()?)])
        .then(server.post("/flow/{{var.ticket}}").body("{{var.ticket}}"));
    load().run(flow).await?;
    let base = server.get("/built");
    let built = move |arrival: &perfkit::Arrival| {
        base.clone().bearer(&format!("{}PLANTED-b", arrival.number()))
    };
    load().run(Generated::new("built", built)).await?;
    let own = server.url("/own");
    let step = async move |user: &mut User| {
        user.set("mine", "PLANTED-11");
        let request = Request::get(&format!("{own}/PLANTED-11")).expect_status(403);
        user.send(request).await?;
        panic!("the step saw {}", user.data("password")?)
    };
    load().run(step).await?;
    let socket = Request::get(&server.url("/socket").replace("http", "ws"));
    let subscription = Subscription::new(socket.header("x-tenant", "{{data.tenant}}"), 3)
        .join(r#"{"token":"PLANTED-12"}"#)
        .await_reply("joined");
    load().run(Fanout::over_http(server.post("/body").body("{{id}}"), subscription)).await
}

/// The request as it came and in each encoding, which also goes to the log.
fn echo(uri: &Uri, headers: &HeaderMap, body: &str) -> String {
    let login =
        headers.get("authorization").and_then(|it| it.to_str().ok()?.strip_prefix("Basic "));
    let login = login.map(|login| String::from_utf8(STANDARD.decode(login).unwrap()).unwrap());
    let plain = format!("echo {uri} {body} {login:?} {:?}", Vec::from_iter(headers.values()));
    let encoded = utf8_percent_encode(&plain, NON_ALPHANUMERIC);
    let base64 = ["", "a", "ab"].map(|before| STANDARD.encode(format!("{before}{plain}")));
    let echo = format!("{plain} {encoded} {} {}", serde_json::json!(plain), base64.join(" "));
    println!("log: {echo}");
    echo
}

async fn respond(uri: Uri, headers: HeaderMap, body: String) -> Response {
    let echo = echo(&uri, &headers, &body);
    match uri.path() {
        "/login" => {
            let [ticket, cookie] = [(); 2].map(|()| format!("{}{MARK}", fastrand::u32(..)));
            println!("log: issued {ticket} {cookie}");
            let cookie = [("set-cookie", format!("visit={cookie}"))];
            (cookie, format!(r#"{{"ticket":"{ticket}"}}"#)).into_response()
        }
        "/redirect" => {
            (StatusCode::FOUND, [("location", format!("/again? {echo}"))]).into_response()
        }
        "/events" => format!("event: error\ndata: {echo}\n\n").into_response(),
        _ => (StatusCode::FORBIDDEN, echo).into_response(),
    }
}

async fn close(headers: HeaderMap, upgrade: WebSocketUpgrade) -> Response {
    upgrade.on_upgrade(async move |mut socket| {
        let Some(Ok(Message::Text(join))) = socket.recv().await else { return };
        let (tenant, token) =
            (headers["x-tenant"].to_str().unwrap(), join.split('"').nth(3).unwrap());
        let frame = CloseFrame { code: 1008, reason: format!("bye {tenant} {token}").into() };
        let _ = socket.send(Message::Close(Some(frame))).await;
        socket.recv().await;
    })
}

fn serve(port: &str) {
    println!("log: starting with {}", env::var("SIGNING_KEY").unwrap());
    let app = Router::new().route("/socket", any(close)).fallback(respond);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await.unwrap();
        axum::serve(listener, app).await.unwrap();
    });
}

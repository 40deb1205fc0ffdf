//! What a user put in a file, or a server gave in a response, is sent as they meant it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::rig::Rig;
use crate::shop::TOKEN;

/// The URL of a server that gives every request these header lines and this body.
fn responding(headers: &[u8], body: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let start =
        format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n", body.len());
    let response = [start.as_bytes(), headers, b"\r\n", body.as_bytes()].concat();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = stream.write_all(&response);
        }
    });
    url
}

fn lines(rig: &Rig) -> Vec<String> {
    rig.shop.seen().into_iter().map(|seen| seen.line).collect()
}

#[test]
fn a_column_of_paths_is_sent_as_paths() {
    let rig = Rig::new();
    rig.write("p.csv", "path\n/search?q=green tea\n");
    rig.write(
        "s.toml",
        "url = 'http://SHOP/v2'\ndata = 'p.csv'\n[[request]]\nurl = '{{data.path}}'",
    );
    rig.expect("run http://SHOP{{data.path}} --data p.csv --smoke", 0, "GET {{data.path}}");
    rig.expect("run s.toml --smoke", 0, "PASS");
    assert_eq!(lines(&rig), ["GET /search?q=green%20tea", "GET /v2/search?q=green%20tea"]);
}

#[test]
fn a_path_follows_a_url_from_the_environment_that_ends_in_a_slash() {
    let rig = Rig::new();
    rig.write("p.csv", "path\n/search?q=tea\n");
    let mut run = rig.command("run {{env.URL}}{{data.path}} --data p.csv --smoke");
    assert!(run.env("URL", format!("http://{}/", rig.shop.address)).status().unwrap().success());
    assert_eq!(lines(&rig), ["GET /search?q=tea"]);
}

#[test]
fn what_could_change_the_host_is_refused_before_any_load() {
    let rig = Rig::new();
    rig.write("p.csv", "path\r\n/a\r\n\r\n0/b\r\n");
    rig.expect("run http://SHOP{{data.path}} --data p.csv", 2, "p.csv, line 4: `{{data.path}}`");
    for url in ["http://{{data.path}}/", "http://127.0.0.1:{{data.path}}", "{{data.path}}"] {
        let printed = rig.expect(&format!("run {url} --data p.csv --dry-run"), 2, "");
        assert!(printed.contains("URL's host") || printed.contains("a path needs"), "{printed}");
    }
    rig.expect("run http://SHOP/ --body {{$randomInt}}", 2, "(id, user, subscriber, room");
    assert_eq!(lines(&rig), [""; 0]);
}

#[test]
fn an_empty_scenario_is_refused() {
    let rig = Rig::new();
    rig.write("s.toml", "\r\n");
    rig.expect("run s.toml --url http://SHOP --smoke", 2, "s.toml is empty");
}

#[test]
fn captured_values_are_sent_as_they_came() {
    let rig = Rig::new();
    let json = r#"{"n":123456789012345678901234,"o":{"a":[1.50]}}"#;
    let first = responding("location: /carts/Jörg?x=1\r\n".as_bytes(), json);
    let capture =
        format!("url = '{first}'\ncapture = {{ to = 'header:Location', n = '/n', o = '/o' }}");
    let then = r#"url = '{{var.to}}'
        body = '{"n":{{var.n}},"o":{{var.o}}}'"#;
    for (before, after) in [("[[step]]", "[[step]]"), ("[login]", "[[request]]")] {
        rig.write("s.toml", &format!("url = 'http://SHOP'\n{before}\n{capture}\n{after}\n{then}"));
        rig.expect("run s.toml --smoke", 0, "PASS");
    }
    assert_eq!(lines(&rig), ["POST /carts/J%C3%B6rg?x=1"; 2]);
    assert!(rig.shop.seen().iter().all(|seen| seen.body == json));
}

#[test]
fn a_form_is_escaped_from_a_file_with_no_header_row() {
    let rig = Rig::new();
    rig.write("u.csv", "ada,\" a&b=c\"\n");
    rig.write("form.txt", "u={{data.user}}&p={{data.pw}}\n");
    rig.write("s.toml", "url = 'http://SHOP'\ndata = 'u.csv'\ndata-columns = ['user', 'pw']");
    let flags = "--body-file form.txt --smoke";
    rig.expect(&format!("run http://SHOP --data u.csv {flags}"), 2, "data-columns");
    rig.expect(&format!("run http://SHOP --data u.csv --data-columns user,pw {flags}"), 0, "PASS");
    rig.expect(&format!("run s.toml {flags}"), 0, "PASS");
    assert_eq!(rig.shop.seen().len(), 2);
    for seen in rig.shop.seen() {
        assert_eq!(seen.body, "u=ada&p=%20a%26b%3Dc");
        assert_eq!(seen.headers["content-type"], "application/x-www-form-urlencoded");
    }
}

#[test]
fn a_json_file_keeps_its_types_and_a_row_without_a_value_is_refused() {
    let rig = Rig::new();
    rig.write("d.jsonl", "{\"v\":\"12\",\"w\":1}\n{\"v\":{\"a\":1}}\n{\"v\":null}\n");
    let run = "run http://SHOP --data d.jsonl --smoke=rows --body";
    rig.expect(&format!("{run} [{{{{data.w}}}}]"), 2, "d.jsonl, line 2: this row has no `w`");
    rig.expect(&format!("{run} {{{{data.v}}}}"), 2, "d.jsonl, line 3: `v` is null");
    rig.expect(&format!("{run} [{{{{data.v}}}}]"), 0, "PASS");
    let bodies = Vec::from_iter(rig.shop.seen().into_iter().map(|seen| seen.body));
    assert_eq!(bodies, [r#"["12"]"#, r#"[{"a":1}]"#, "[null]"]);
}

#[test]
fn a_server_s_cookies_replace_written_ones_and_belong_to_the_host_header() {
    let rig = Rig::new();
    let cookies = [
        &b"set-cookie: sid=new; Domain=shop.test\r\nset-cookie: gone=; Max-Age=0\r\n"[..],
        "set-cookie: name=Jörg\r\n".as_bytes(),
        b"set-cookie: latin=J\xf6rg\r\n",
    ];
    let first = responding(&cookies.concat(), "");
    rig.write("s.toml", &format!("[[step]]\nurl = '{first}'\n[[step]]\nurl = 'http://SHOP/me'"));
    let headers = "-H 'Host: www.shop.test' -H 'Cookie: sid=old; gone=1; kept=1'";
    rig.expect(&format!("run s.toml --smoke {headers}"), 0, "PASS");
    let header = rig.shop.seen()[0].headers["cookie"].clone();
    let mut sent = Vec::from_iter(header.as_bytes().split(|b| *b == b';').map(<[u8]>::trim_ascii));
    sent.sort();
    assert_eq!(sent, [&b"kept=1"[..], b"latin=J\xf6rg", "name=Jörg".as_bytes(), b"sid=new"]);
}

#[test]
fn a_publication_has_its_sender_s_row() {
    // A row names its subscriber's room, so a publication with another room's row would be lost.
    let fanout =
        "--data r.csv --rooms 2 --subscribers 3 --rate 24/s --duration 500ms --timeout 10s";
    let join = format!("--reply ping=pong --await ping --join 'join {{{{data.room}}}} {TOKEN}'");
    let room = "http://SHOP/rooms/{{data.room}}";
    for run in [
        format!("{room} --body {{{{id}}}} --subscribe {room}"),
        format!("ws://SHOP/socket {join} --await joined --publishers 1"),
    ] {
        let rig = Rig::new();
        rig.write("r.csv", "room\n0\n0\n0\n1\n1\n1\n");
        let ended = rig.finish(rig.start("", &format!("run {run} {fanout}")));
        assert_eq!(ended.figure("delivery", "ok"), 36.0, "{}", ended.printed);
    }
}

#[test]
fn several_kinds_of_event_can_be_selected() {
    let rig = Rig::new();
    let events =
        "data: {\"reasoning\":\"a\"}\n\ndata: {}\n\ndata: {\"content\":\"b\"}\n\ndata: end\n\n";
    let url = responding(b"content-type: text/event-stream\r\n", events);
    let select = "events-until = 'end'\nevents-select = ['/reasoning', '/content']";
    rig.write("s.toml", &format!("[[request]]\nurl = '{url}'\n{select}"));
    let flags = "--events-until end --events-select /reasoning --events-select /content";
    rig.expect("run s.toml --smoke --out a", 0, "PASS");
    rig.expect(&format!("run {url} {flags} --smoke --out b"), 0, "PASS");
    assert_eq!(["a", "b"].map(|out| rig.count(out, "event-gap", "ok")), [1, 1]);
}

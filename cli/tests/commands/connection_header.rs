//! `-H 'Connection: keep-alive'`, as copied from a browser's request.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::rig::Rig;
use crate::subject::Subject;

const HEADER: &str = "-H 'Connection: keep-alive'";

#[test]
fn it_does_not_break_a_websockets_handshake() {
    let (rig, subject) = (Rig::new(), Subject::open());
    let subscribe = "--subscribe ws://SUBJECT/feed --subscribers 2 --timeout 10s --reply ping=pong";
    let line = format!("run http://SUBJECT/publish --body {{{{id}}}} --smoke {subscribe} {HEADER}");
    rig.expect(&subject.aim(&line), 0, "PASS");
}

/// Header values are masked in messages, and this one is also a word of the explanation.
#[test]
fn it_does_not_garble_the_explanation_of_a_lost_race() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (tcp, _) = listener.accept().unwrap();
        let lines = BufReader::new(&tcp).lines().map_while(Result::ok);
        let mut ends_of_heads = lines.filter(String::is_empty);
        ends_of_heads.next();
        (&tcp).write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").unwrap();
        ends_of_heads.next();
    });
    let line = format!("run http://{address}/ -X POST --users 1 --iterations 2 {HEADER}");
    Rig::new().expect(&line, 1, "keep-alive");
}

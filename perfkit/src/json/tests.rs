use super::{JsonPointer, JsonValue, documents};

fn get<'a>(pointer: &str, document: &'a str) -> Option<&'a str> {
    JsonPointer::parse(pointer).unwrap().get(document.as_bytes()).unwrap().map(|value| value.raw())
}

fn each<'a>(pointer: &str, frame: &'a str) -> Vec<&'a str> {
    let (pointer, mut values) = (JsonPointer::parse(pointer).unwrap(), Vec::new());
    for document in documents(frame.as_bytes()) {
        pointer.each(document, &mut |value| values.push(value.raw()));
    }
    values
}

fn value(document: &str) -> JsonValue<'_> {
    JsonValue(get("", document).unwrap())
}

#[test]
fn an_invalid_pointer_comes_with_a_suggestion() {
    let error = |text: &str| JsonPointer::parse(text).unwrap_err();
    assert_eq!(error("a.b"), "`a.b` is not a JSON pointer; did you mean `/a/b`?");
    assert!(error("$.data[0].id").ends_with("`/data/0/id`?"));
    assert!(error(&"é".repeat(1000)).chars().count() < 300);
    assert_eq!(JsonPointer::parse("/a~1b/*").unwrap().to_string(), "/a~1b/*");
}

#[test]
fn pointers_follow_rfc_6901() {
    let document = r#" {"list": ["a", {"b": [1, 2]}], "": 0, "a/b": 1, "m~n": 2, "~1": 3,
        "\u0071\"": 4, "7": 5, "*": 6} "#;
    for (pointer, expected) in [
        ("", Some(document.trim())),
        ("/list/0", Some("\"a\"")),
        ("/list/1/b", Some("[1, 2]")),
        ("/list/*/b/*", Some("1")),
        ("/", Some("0")),
        ("/a~1b", Some("1")),
        ("/m~0n", Some("2")),
        ("/~01", Some("3")),
        ("/q\"", Some("4")),
        ("/7", Some("5")),
        ("/*", Some("6")),
        ("/list/2", None),
        ("/list/01", None),
        ("/list/+1", None),
        ("/list/-", None),
        ("/list/0/a", None),
        ("/b", None),
    ] {
        assert_eq!(get(pointer, document), expected, "{pointer}");
    }
    assert_eq!(get("/*/a", r#"[1, -1, 0.5, true, null, "a", {"a": 2}]"#), Some("2"));
}

#[test]
fn get_needs_the_whole_document_to_be_json() {
    let pointer = JsonPointer::parse("/a").unwrap();
    for broken in [&b""[..], b"<html>", b"{\"a\":1", b"{\"a\":1} x", b"{\"a\":1,\"b\":\"\xFF\"}"] {
        assert!(pointer.get(broken).is_err(), "{}", broken.escape_ascii());
    }
}

#[test]
fn each_gives_every_value_and_opens_arrays() {
    let frame = r#"{"data": [{"id": 1}, {}, {"id": "b"}, {"id": [3, [4], {"c": [5]}]}]}"#;
    assert_eq!(each("/data/*/id", frame), ["1", "\"b\"", "3", "4", r#"{"c": [5]}"#]);
    assert_eq!(each("/data/2/id", frame), ["\"b\""]);
}

#[test]
fn what_is_not_json_holds_nothing() {
    for frame in ["", "ping", "42", "{", r#"{"a":1"#, r#"{"a":1,"b":}"#, "{\"a\":1,\n\"b\":\"\\"] {
        assert_eq!(each("/a", frame), [""; 0], "{frame}");
    }
}

#[test]
fn prefixes_and_separators_are_passed_over() {
    assert_eq!(each("/1/n", r#"42/chat,["message",{"n":1}]"#), ["1"]);
    for frame in [
        "{\"n\":1}\n{\"n\":2}\n",
        "{\"n\":1}\x1E{\"n\":2}\x1E",
        "{\"n\":1}{\"n\":2}",
        "MSG a 1 7\r\n{\"n\":1}\r\nPING\r\nMSG a 1 7\r\n{\"n\":2}\r\n",
        "MESSAGE\nid:1\n\n{\"n\":1}\0MESSAGE\n\n{\"n\":2}\0",
        "{\n  \"a\": [\n    {}\n  ],\n  \"n\": 1\n}\n{\"n\":2}",
        "{\"a\":\"}{\\\"[\\\\\",\"n\":1}\n{\"n\":2}",
    ] {
        assert_eq!(each("/n", frame), ["1", "2"], "{frame:?}");
    }
    assert_eq!(documents(b"4{}\x1E").collect::<Vec<_>>(), [b"{}"]);
}

#[test]
fn a_broken_document_does_not_hide_the_next() {
    for broken in ["{\"n\":1\n", "{\"n\":\"1\n", "{\"n\":\x1E", "MSG a.{b 1 7\r\n", "[note]\n"] {
        assert_eq!(each("/n", &format!("{broken}{{\"n\":2}}")), ["2"], "{broken:?}");
    }
}

/// At these sizes, recursion would overflow the stack and quadratic time would never finish.
#[test]
fn deep_and_repetitive_frames_are_harmless() {
    let deep = format!("{}1{}", "[".repeat(100_000), "]".repeat(100_000));
    assert_eq!(each("", &deep).len(), 1);
    assert_eq!(each("/n", &format!("{{\"deep\":{deep},\n\"n\":1}}")), ["1"]);
    assert!(!value(&deep).equals("[1]"));
    for repeated in ["{", "[", "{}", "[] ", "\"", "\\\""] {
        let frame = format!("[{}\n]", repeated.repeat(200_000));
        assert!(documents(frame.as_bytes()).map(<[u8]>::len).sum::<usize>() <= frame.len());
    }
}

#[test]
fn text_is_a_string_unescaped_or_anything_else_as_it_came() {
    assert_eq!(value(r#""plain""#).text(), "plain");
    assert_eq!(value(r#""a\n\u00e9\ud83d\ude00""#).text(), "a\né😀");
    assert_eq!(value(r#""\ud83d""#).text(), r"\ud83d");
    for raw in ["123456789012345678901234567890", "1.50", "1e999", "null", r#"{"a": "b"}"#] {
        assert_eq!(value(raw).text(), raw);
    }
}

#[test]
fn a_count_is_a_length_or_a_whole_number() {
    assert_eq!(
        [r#"[1, [2, 3], "4,5"]"#, "[]", "7"].map(|raw| value(raw).count()),
        [3, 0, 7].map(Some)
    );
    for other in ["-1", "1.5", "\"7\"", "{}", "null"] {
        assert_eq!(value(other).count(), None, "{other}");
    }
}

#[test]
fn only_null_false_and_the_empty_string_are_not_truthy() {
    assert!(["null", "false", "\"\""].iter().all(|raw| !value(raw).is_truthy()));
    assert!(["0", "[]", "{}", "true", "\"null\""].iter().all(|raw| value(raw).is_truthy()));
    assert!(value(" null ").is_null() && !value("\"null\"").is_null());
}

#[test]
fn a_value_equals_what_is_written_with_or_without_quotes() {
    for (raw, written, expected) in [
        (r#""stop""#, "stop", true),
        (r#""st\u006fp""#, r#""stop""#, true),
        (r#""1""#, "1", true),
        ("true", "true", true),
        ("1.50", "1.5", true),
        (r#"{"a": 1, "b": 2}"#, r#"{"b":2,"a":1}"#, true),
        (r#""stop""#, "Stop", false),
        ("1", r#""1""#, false),
        ("null", "", false),
        ("123456789012345678901234567890", "123456789012345678901234567891", false),
    ] {
        assert_eq!(value(raw).equals(written), expected, "{raw} and {written}");
    }
}

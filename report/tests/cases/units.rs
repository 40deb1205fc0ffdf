use std::time::Duration;

use perfkit_report::text::printable;
use perfkit_report::units::{Quantity, Rate, parse_duration};

#[test]
fn each_spelling_of_thirty_a_minute() {
    for text in [".5/s", "30/m", "30/min", "1/2s", "1800/h", " 30 / MIN "] {
        assert_eq!(text.parse::<Rate>().unwrap().per_second(), 0.5, "{text}");
    }
}

#[test]
fn rates_outside_the_range_or_without_a_unit_are_refused() {
    for (text, why) in [
        ("500", "500/s"),
        ("1/2h", "range"),
        ("2000000/s", "range"),
        ("-1/s", "not a rate"),
        ("1/0s", "not a rate"),
        ("1,000/s", "not a rate"),
    ] {
        let error = text.parse::<Rate>().unwrap_err().to_string();
        assert!(error.contains(why), "{text}: {error}");
    }
}

#[test]
fn durations_read_as_written() {
    let cases = [
        ("2s", 2_000_000),
        ("1h2m3s", 3_723_000_000),
        ("1.5s", 1_500_000),
        (".5s", 500_000),
        ("500 ms", 500_000),
        ("500 MS", 500_000),
        ("250us", 250),
        ("250µs", 250),
        ("5M", 300_000_000),
        ("0", 0),
    ];
    for (text, micros) in cases {
        assert_eq!(parse_duration(text), Ok(Duration::from_micros(micros)), "{text}");
    }
}

#[test]
fn a_bare_duration_is_refused_asking_for_a_unit() {
    assert!(parse_duration("5000").unwrap_err().to_string().contains("needs a unit"));
}

#[test]
fn quantities_are_shown_in_the_unit_that_reads_best() {
    let cases = [
        ("250us", "250 µs"),
        ("1502ms", "1.502 s"),
        ("65536 b", "64 KiB"),
        ("51840", "51,840"),
        ("240/s", "240/s"),
        ("0.4%", "0.4%"),
    ];
    for (text, shown) in cases {
        assert_eq!(text.parse::<Quantity>().unwrap().to_string(), shown);
    }
}

#[test]
fn terminal_escapes_are_spelled_out() {
    assert_eq!(printable("a\x1b[2J\r\u{202e}é\n"), "a\\u{1b}[2J\\r\\u{202e}é\n");
}

use std::io::{self, ErrorKind, Write};

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};

use super::Decoder;
use super::fixtures::*;

const LIMIT: usize = 100_000;

fn decoder(coding: &str) -> Decoder {
    Decoder::new(coding.as_bytes()).unwrap().unwrap()
}

fn decode<'a>(coding: &str, reads: impl IntoIterator<Item = &'a [u8]>) -> io::Result<Vec<u8>> {
    let (mut decoder, mut out) = (decoder(coding), Vec::new());
    for read in reads {
        decoder.decode(read, &mut out, LIMIT)?;
    }
    decoder.finish()?;
    Ok(out)
}

/// What an encoder gives for each part with a flush after it, and then for the end of the stream.
macro_rules! flushed {
    ($encoder:ident, $parts:expr) => {{
        let mut encoder = $encoder::new(Vec::new(), Compression::default());
        let mut flushes = Vec::new();
        for part in $parts {
            encoder.write_all(part.as_ref()).and_then(|()| encoder.flush()).unwrap();
            flushes.push(std::mem::take(encoder.get_mut()));
        }
        flushes.push(encoder.finish().unwrap());
        flushes
    }};
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    flushed!(GzEncoder, [bytes]).concat()
}

/// The events in each coding, as the parts that a server would flush.
fn event_streams() -> Vec<(&'static str, Vec<Vec<u8>>)> {
    let brotli = BROTLI_EVENTS.map(unhex);
    let mut layered = flushed!(GzEncoder, &brotli);
    let end = layered.split_off(EVENTS.len()).concat();
    layered.push(end);
    vec![
        ("gzip", flushed!(GzEncoder, EVENTS)),
        ("deflate", flushed!(ZlibEncoder, EVENTS)),
        ("deflate", flushed!(DeflateEncoder, EVENTS)),
        ("br", brotli.into()),
        ("zstd", ZSTD_EVENTS.map(unhex).into()),
        ("BR, identity,, X-Gzip", layered),
    ]
}

#[test]
fn only_known_codings_have_a_decoder() {
    for nothing in ["", " ", "identity", "Identity, identity"] {
        assert!(Decoder::new(nothing.as_bytes()).unwrap().is_none());
    }
    let error = |codings: &str| Decoder::new(codings.as_bytes()).err().unwrap().to_string();
    assert_eq!(error("gzip, lz4"), "the Content-Encoding `lz4` is not gzip, deflate, br or zstd");
    assert_eq!(error(&"br,".repeat(5)), "the Content-Encoding lists more than 4 codings");
}

#[test]
fn a_stream_may_be_split_at_any_byte() {
    let expected = EVENTS.concat().into_bytes();
    for (coding, flushes) in event_streams() {
        let stream = flushes.concat();
        assert_eq!(decode(coding, stream.chunks(1)).unwrap(), expected, "{coding}");
        for (first, second) in (0..stream.len()).map(|at| stream.split_at(at)) {
            assert_eq!(decode(coding, [first, second]).unwrap(), expected, "{coding}");
        }
    }
}

#[test]
fn what_was_flushed_comes_out_at_once() {
    for (coding, flushes) in event_streams() {
        let mut decoder = decoder(coding);
        for (flush, event) in flushes.iter().zip(EVENTS) {
            let mut out = Vec::new();
            decoder.decode(flush, &mut out, LIMIT).unwrap();
            assert_eq!(out, event.as_bytes(), "{coding}");
        }
    }
}

#[test]
fn a_long_flush_comes_out_whole() {
    let text = "ab".repeat(20_000);
    for (coding, flush) in [
        ("gzip", flushed!(GzEncoder, [&text]).remove(0)),
        ("deflate", flushed!(ZlibEncoder, [&text]).remove(0)),
        ("br", unhex(BROTLI_LONG_FLUSH)),
    ] {
        let mut out = Vec::new();
        decoder(coding).decode(&flush, &mut out, text.len()).unwrap();
        assert!(out == text.as_bytes(), "{coding} gave {} bytes", out.len());
    }
}

#[test]
fn a_truncated_stream_is_an_error_but_an_empty_body_is_not() {
    for (coding, flushes) in event_streams() {
        let stream = flushes.concat();
        assert_eq!(decode(coding, [&stream[..0]]).unwrap(), b"");
        for length in 1..stream.len() {
            let error = decode(coding, [&stream[..length]]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidData, "{coding} cut at {length}");
        }
    }
}

#[test]
fn bytes_after_the_end_are_an_error() {
    for (coding, flushes) in event_streams() {
        let stream = flushes.concat();
        for extra in [&b"x"[..], b"a longer run of bytes"] {
            assert!(decode(coding, [&stream[..], extra]).is_err(), "{coding}");
            assert!(decode(coding, [&[&stream[..], extra].concat()[..]]).is_err(), "{coding}");
        }
    }
}

#[test]
fn damage_never_panics_and_a_checksum_catches_it() {
    for (coding, flushes) in event_streams() {
        let stream = flushes.concat();
        for (at, bit) in (0..stream.len()).flat_map(|at| [(at, 0x01), (at, 0x20)]) {
            let mut damaged = stream.clone();
            damaged[at] ^= bit;
            if let (Ok(out), "gzip" | "zstd") = (decode(coding, [&damaged[..]]), coding) {
                assert_eq!(out, EVENTS.concat().as_bytes(), "{coding} damaged at {at}");
            }
        }
    }
    let error = decode("zstd", [&b"plain text"[..]]).unwrap_err().to_string();
    assert!(error.starts_with("the body is not valid zstd: "), "{error}");
}

#[test]
fn gzip_members_and_zstd_frames_are_joined() {
    let members = [gzip(b"one "), gzip(b""), gzip(b"two")].concat();
    let (frame, skippable) = (unhex(&ZSTD_EVENTS.concat()), unhex("532a4d1802000000ffff"));
    let single_segment = unhex("28b52ffd20021100006869");
    let frames = [&frame[..], &skippable, &single_segment, &frame].concat();
    let events = EVENTS.concat();
    for size in [1, 7, 1000] {
        assert_eq!(decode("gzip", members.chunks(size)).unwrap(), b"one two");
        let text = decode("zstd", frames.chunks(size)).unwrap();
        assert_eq!(text, format!("{events}hi{events}").as_bytes());
    }
}

#[test]
fn a_zstd_stream_may_be_far_longer_than_its_window() {
    let stream = unhex(ZSTD_SMALL_WINDOW);
    for size in [1, stream.len()] {
        assert!(decode("zstd", stream.chunks(size)).unwrap() == EVENTS[0].repeat(400).as_bytes());
    }
}

#[test]
fn a_bomb_stops_at_the_limit() {
    let megabyte = vec![0; 1 << 20];
    let gzip_bomb = gzip(&megabyte).repeat(1000);
    // Each of these blocks repeats one byte 128 Ki times, so together they hold 12 GiB.
    let zstd_bomb = [unhex("28b52ffd0058"), unhex("02001000").repeat(100_000)].concat();
    for (coding, bomb) in [
        ("gzip, gzip", gzip(&gzip_bomb[..gzip_bomb.len() / 10])),
        ("gzip", gzip_bomb),
        ("deflate", flushed!(ZlibEncoder, [&megabyte]).concat()),
        ("br", unhex(BROTLI_BOMB)),
        ("zstd", zstd_bomb),
    ] {
        let mut out = vec![0; 10];
        let error = decoder(coding).decode(&bomb, &mut out, LIMIT).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::FileTooLarge, "{coding}");
        assert!(out == megabyte[..LIMIT] && out.capacity() <= 2 * LIMIT, "{coding}");
    }
}

#[test]
fn a_layer_that_expands_to_empty_blocks_stops_too() {
    let empty_blocks = [unhex("28b52ffd0058"), vec![0; 1 << 20]].concat();
    let error = decode("zstd, gzip", [&gzip(&empty_blocks)[..]]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::FileTooLarge);
}

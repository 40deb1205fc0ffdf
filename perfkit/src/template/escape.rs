//! How a value is escaped for the text that it lands in.

use percent_encoding::percent_encode;
use serde::de::IgnoredAny;

use super::next_placeholder;
use super::path::{is_path, write_path};
use crate::secrets::RESERVED;

/// The kind of text that a value lands in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Escape {
    Plain,
    Url,
    /// In a URL, straight after a segment of its path: a value that is a path goes on from there.
    AfterSegment,
    Form,
    Markup,
    /// Within a JSON string.
    Json,
    /// In JSON, outside any string: a number, boolean, null, list or object stays as it is, and
    /// all else becomes a string.
    JsonValue,
    /// The same place, for a value that is known to be a string.
    JsonString,
}

impl Escape {
    /// For a body or frame: by its content type or, without one, by whether it holds JSON.
    pub fn of(text: &str, content_type: Option<&str>) -> Self {
        let opens = |(at, _)| text[at + 1..].trim_start().starts_with('"');
        match content_type.map(str::to_lowercase) {
            Some(kind) if kind.contains("json") => Self::Json,
            Some(kind) if kind.contains("x-www-form-urlencoded") => Self::Form,
            Some(kind) if kind.contains("xml") || kind.contains("html") => Self::Markup,
            None if text.trim_start().starts_with('[')
                || text.match_indices(['{', '[']).any(opens) =>
            {
                Self::Json
            }
            _ => Self::Plain,
        }
    }

    /// For a request's body, which without a content type may also be a form.
    pub fn of_body(text: &str, content_type: Option<&str>) -> Self {
        match Self::of(text, content_type) {
            Self::Plain if content_type.is_none() && is_form(text) => Self::Form,
            escape => escape,
        }
    }

    pub(super) fn write(self, value: &[u8], out: &mut Vec<u8>) {
        let text = || String::from_utf8_lossy(value);
        let is_json = || {
            !value.trim_ascii_start().starts_with(b"\"")
                && serde_json::from_slice::<IgnoredAny>(value).is_ok()
        };
        match self {
            Self::Plain => out.extend(value),
            Self::AfterSegment if is_path(value) => write_path(value, out),
            Self::Url | Self::AfterSegment | Self::Form => {
                percent_encode(value, RESERVED).for_each(|part| out.extend(part.as_bytes()))
            }
            Self::Markup => value.iter().for_each(|byte| match byte {
                b'&' | b'<' | b'>' | b'"' | b'\'' => out.extend(format!("&#{byte};").bytes()),
                _ => out.push(*byte),
            }),
            Self::Json if value.iter().all(|byte| !matches!(byte, ..0x20 | b'"' | b'\\')) => {
                out.extend(value)
            }
            Self::JsonValue if is_json() => out.extend(value),
            Self::Json | Self::JsonValue | Self::JsonString => {
                let quoted = serde_json::Value::from(text()).to_string();
                let cut = usize::from(self == Self::Json);
                out.extend(&quoted.as_bytes()[cut..quoted.len() - cut]);
            }
        }
    }
}

/// Whether the text is one line of `name=value` pairs that `&` joins.
fn is_form(mut text: &str) -> bool {
    let mut shape = String::new();
    while let Some((before, _, after)) = next_placeholder(text) {
        shape.extend([before, "x"]);
        text = after;
    }
    shape.push_str(text.trim_end_matches(['\r', '\n']));
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.[]%+$:".contains(c))
    };
    match shape.split_once('=') {
        _ if shape.contains(['\r', '\n']) => false,
        // A lone pair must not be a line of a log, or base64 with its padding.
        Some((name, value)) if !shape.contains('&') => {
            is_name(name) && !value.trim_matches('=').is_empty() && !value.contains(' ')
        }
        Some(_) => shape
            .split_terminator('&')
            .all(|pair| is_name(pair.split_once('=').map_or(pair, |(name, _)| name))),
        None => false,
    }
}

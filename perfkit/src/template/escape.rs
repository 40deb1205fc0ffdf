//! How a value is escaped for the text that it lands in.

use percent_encoding::percent_encode;

use crate::secrets::RESERVED;

/// The kind of text that a value lands in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Escape {
    Plain,
    Url,
    Form,
    Markup,
    /// Within a JSON string.
    Json,
    /// In JSON, outside any string: a number or boolean stays one, and all else becomes a string.
    JsonValue,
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

    pub(super) fn write(self, value: &[u8], out: &mut Vec<u8>) {
        let text = || String::from_utf8_lossy(value);
        let scalar = || {
            let parsed = serde_json::from_slice::<serde_json::Value>(value);
            parsed.is_ok_and(|value| value.is_number() || value.is_boolean() || value.is_null())
        };
        match self {
            Self::Plain => out.extend(value),
            Self::Url | Self::Form => {
                percent_encode(value, RESERVED).for_each(|part| out.extend(part.as_bytes()))
            }
            Self::Markup => value.iter().for_each(|byte| match byte {
                b'&' | b'<' | b'>' | b'"' | b'\'' => out.extend(format!("&#{byte};").bytes()),
                _ => out.push(*byte),
            }),
            Self::Json if value.iter().all(|byte| !matches!(byte, ..0x20 | b'"' | b'\\')) => {
                out.extend(value)
            }
            Self::JsonValue if scalar() => out.extend(value),
            Self::Json | Self::JsonValue => {
                let quoted = serde_json::Value::from(text()).to_string();
                let cut = usize::from(self == Self::Json);
                out.extend(&quoted.as_bytes()[cut..quoted.len() - cut]);
            }
        }
    }
}

//! Reads the values at a JSON pointer, without building the document.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::{refuse, report};

/// A JSON pointer (RFC 6901), in which `*` stands for every item of an array.
#[derive(Clone, Debug)]
pub(super) struct Pointer(Vec<String>);

impl Pointer {
    pub fn parse(text: &str) -> report::Result<Self> {
        if !text.starts_with('/') {
            refuse!("`{text}` is not a JSON pointer; did you mean `/{}`?", text.replace('.', "/"));
        }
        Ok(Self(
            text[1..].split('/').map(|part| part.replace("~1", "/").replace("~0", "~")).collect(),
        ))
    }

    /// Calls `found` with each string or whole number at the pointer, or in an array there. A
    /// prefix before the JSON, such as Socket.IO's `42`, is passed over.
    pub fn visit(&self, frame: &[u8], found: &mut dyn FnMut(&str)) {
        if let Some(start) = memchr::memchr2(b'{', b'[', frame) {
            let mut json = serde_json::Deserializer::from_slice(&frame[start..]);
            // What is not JSON holds nothing at any pointer.
            let _ = Walk { path: &self.0, found }.deserialize(&mut json);
        }
    }
}

struct Walk<'a> {
    path: &'a [String],
    found: &'a mut dyn FnMut(&str),
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut wanted = false;
        while let Some(()) = map.next_key_seed(Walk {
            path: &[],
            found: &mut |key| wanted = self.path.first().is_some_and(|part| part == key),
        })? {
            if wanted {
                map.next_value_seed(Walk { path: &self.path[1..], found: self.found })?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (part, path) =
            self.path.split_first().map_or(("*", self.path), |(part, rest)| (part, rest));
        for index in 0usize.. {
            let item = if part == "*" || part.parse() == Ok(index) {
                items.next_element_seed(Walk { path, found: self.found })?
            } else {
                items.next_element::<IgnoredAny>()?.map(drop)
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        if self.path.is_empty() {
            (self.found)(text);
        }
        Ok(())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.visit_str(itoa::Buffer::new().format(number))
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: de::Error>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }
}

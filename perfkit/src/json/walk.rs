//! Follows a pointer's path through a document as it is parsed, and skips everything else.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::JsonValue;

/// One step of a pointer.
#[derive(Clone, Debug)]
pub(super) enum Segment {
    /// Every item of an array, or an object's member that is named `*`.
    Every,
    /// An object's member, or an array's item if the name is an index.
    Named { name: Box<str>, index: Option<usize> },
}

impl Segment {
    pub fn parse(text: &str) -> Self {
        if text == "*" {
            return Self::Every;
        }
        // An index has no sign and no leading zero (RFC 6901, section 4).
        let index = text.parse().ok().filter(|index: &usize| index.to_string() == text);
        Self::Named { name: text.replace("~1", "/").replace("~0", "~").into(), index }
    }

    fn name(&self) -> &str {
        match self {
            Self::Every => "*",
            Self::Named { name, .. } => name,
        }
    }

    fn selects(&self, item: usize) -> bool {
        match self {
            Self::Every => true,
            Self::Named { index, .. } => *index == Some(item),
        }
    }
}

/// Gives each value at the end of `path` to `found`.
pub(super) struct Walk<'w, 'de> {
    pub path: &'w [Segment],
    pub found: &'w mut dyn FnMut(JsonValue<'de>),
}

impl<'de> DeserializeSeed<'de> for Walk<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        match self.path {
            [] => <&RawValue>::deserialize(json).map(|raw| (self.found)(JsonValue(raw.get()))),
            [segment, rest @ ..] => {
                json.deserialize_any(Descend { segment, rest, found: self.found })
            }
        }
    }
}

/// Looks for one segment in a value. Only objects and arrays can hold it.
struct Descend<'w, 'de> {
    segment: &'w Segment,
    rest: &'w [Segment],
    found: &'w mut dyn FnMut(JsonValue<'de>),
}

impl<'de> Visitor<'de> for Descend<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let name = self.segment.name();
        while let Some(is_wanted) = members.next_key_seed(KeyIs(name))? {
            if is_wanted {
                members.next_value_seed(Walk { path: self.rest, found: self.found })?;
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        for index in 0.. {
            let item = if self.segment.selects(index) {
                items.next_element_seed(Walk { path: self.rest, found: self.found })?
            } else {
                items.next_element::<IgnoredAny>()?.map(drop)
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }
}

/// Compares an object's key with a name, without copying the key.
struct KeyIs<'w>(&'w str);

impl<'de> DeserializeSeed<'de> for KeyIs<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<bool, D::Error> {
        json.deserialize_str(self)
    }
}

impl Visitor<'_> for KeyIs<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<bool, E> {
        Ok(key == self.0)
    }
}

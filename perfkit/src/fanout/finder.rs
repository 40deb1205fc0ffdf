//! Finds this run's ids in a frame.

use std::sync::Arc;

use memchr::memmem;
use serde_json::Value;

use crate::load::IdPrefix;
use crate::{Receipt, Recipient, refuse, report};

pub(super) type IdsOf = Arc<dyn Fn(&[u8]) -> Vec<String> + Send + Sync>;

/// Where a frame holds its ids.
#[derive(Clone, Default)]
pub(super) enum Key {
    #[default]
    Anywhere,
    Pointer(Pointer),
    Function(IdsOf),
}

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

    fn visit<'a>(path: &[String], value: &'a Value, found: &mut impl FnMut(&'a Value)) {
        match (path, value) {
            (_, Value::Array(items)) if path.first().is_none_or(|part| part == "*") => {
                items
                    .iter()
                    .for_each(|item| Self::visit(path.get(1..).unwrap_or_default(), item, found));
            }
            ([], _) => found(value),
            ([part, rest @ ..], _) => {
                let inner = value.get(part).or_else(|| value.get(part.parse::<usize>().ok()?));
                inner.into_iter().for_each(|inner| Self::visit(rest, inner, found));
            }
        }
    }
}

pub(super) struct Finder {
    prefix: memmem::Finder<'static>,
    key: Key,
    sequence: Option<Pointer>,
}

impl Finder {
    pub fn new(prefix: IdPrefix, key: Key, sequence: Option<Pointer>) -> Self {
        Self { prefix: memmem::Finder::new(prefix.as_bytes()).into_owned(), key, sequence }
    }

    /// Gives the recipient each id in the frame, or else has the frame counted.
    pub fn read(&self, frame: &[u8], receipt: Receipt, recipient: &Recipient) {
        let mut any = false;
        self.find(frame, |id, sequence| {
            any = true;
            recipient.receive(id, sequence.map_or(receipt, |sequence| receipt.sequence(sequence)));
        });
        if !any {
            recipient.pass_over();
        }
    }

    fn find(&self, frame: &[u8], mut found: impl FnMut(&[u8], Option<u64>)) {
        let json = (self.sequence.is_some() || matches!(self.key, Key::Pointer(_)))
            .then(|| json_in(frame))
            .flatten();
        let mut sequence = None;
        if let (Some(Pointer(path)), Some(json)) = (&self.sequence, &json) {
            Pointer::visit(path, json, &mut |value| {
                sequence = value.as_u64().or_else(|| value.as_str()?.parse().ok())
            });
        }
        let mut search = |text: &[u8]| self.ids_in(text, &mut |id| found(id, sequence));
        match (&self.key, &json) {
            (Key::Anywhere, _) => search(frame),
            (Key::Function(ids_of), _) => ids_of(frame).iter().for_each(|id| search(id.as_bytes())),
            (Key::Pointer(Pointer(path)), Some(json)) => {
                Pointer::visit(path, json, &mut |value| {
                    search(value.as_str().unwrap_or_default().as_bytes())
                });
            }
            (Key::Pointer(_), None) => {}
        }
    }

    /// Every mention is a delivery, so that two copies in one frame are still a duplicate.
    fn ids_in(&self, text: &[u8], found: &mut impl FnMut(&[u8])) {
        self.prefix
            .find_iter(text)
            .filter_map(|start| text.get(start..start + IdPrefix::ID_LENGTH))
            .for_each(found);
    }
}

/// The frame's JSON, after any prefix such as Socket.IO's `42`.
fn json_in(frame: &[u8]) -> Option<Value> {
    let json = &frame[memchr::memchr2(b'{', b'[', frame)?..];
    serde_json::Deserializer::from_slice(json).into_iter().next()?.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_of_this_run_are_found_where_the_key_says() {
        let (ours, theirs) = (IdPrefix::random(), IdPrefix::random());
        let id = |prefix: IdPrefix, number| String::from_utf8(prefix.id(number).to_vec()).unwrap();
        let (one, two, other) = (id(ours, 1), id(ours, 2), id(theirs, 1));
        let frame = format!(
            r#"42["chat",{{"seq":9,"a/b":"hi {one}","items":[{{"id":"{two}"}},{{"id":"{other}"}}]}}]"#
        );
        let ids = |key: Key| {
            let mut ids = Vec::new();
            Finder::new(ours, key, Pointer::parse("/1/seq").ok()).find(
                frame.as_bytes(),
                |id, sequence| {
                    assert_eq!(sequence, Some(9));
                    ids.push(String::from_utf8(id.to_vec()).unwrap());
                },
            );
            ids
        };
        let at = |pointer| ids(Key::Pointer(Pointer::parse(pointer).unwrap()));
        assert_eq!(ids(Key::Anywhere), [one.clone(), two.clone()]);
        assert_eq!(
            (at("/1/a~1b"), at("/1/items/*/id"), at("/1/seq"), at("/2")),
            (vec![one], vec![two], vec![], vec![])
        );
    }
}

//! Text with `{{…}}` placeholders, each escaped for where it lands.

mod escape;
mod variables;

pub(crate) use escape::Escape;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
pub use variables::Variables;

use crate::report::text::did_you_mean;
use crate::report::{self, Result};
use crate::{Arrival, Data, refuse, secrets};

/// What people type in a URL, though it cannot be sent as it is.
const UNSENDABLE: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`').add(b'{').add(b'}');
const WORDS: [&str; 4] = ["id", "user", "subscriber", "room"];

#[derive(Clone, Debug)]
enum Part {
    Literal(Vec<u8>),
    Value(Source, Escape),
}

#[derive(Clone, Debug, PartialEq)]
enum Source {
    Id,
    User,
    Subscriber,
    Room,
    Column(String),
    Variable(String),
}

/// Where a template is used, which decides the placeholders that it may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Step,
    Publication,
    Subscription,
}

/// What placeholders stand for.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub arrival: &'a Arrival,
    pub data: Option<&'a Data>,
    pub variables: &'a [(String, String)],
    pub subscriber: u64,
    pub room: u64,
}

impl<'a> Scope<'a> {
    pub fn of(arrival: &'a Arrival, data: Option<&'a Data>) -> Self {
        Self { arrival, data, variables: &[], subscriber: 0, room: 0 }
    }
}

/// The first placeholder: the text before it, its name, and the text after it.
pub(crate) fn next_placeholder(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices("}}").find_map(|(close, _)| {
        let near = text.ceil_char_boundary(close.saturating_sub(200));
        let open = near + text[near..close].rfind("{{")?;
        let name = text[open + 2..close].trim();
        let plain = name.starts_with(char::is_alphabetic) && !name.contains(['"', '{', '}', '\n']);
        (plain && !text[..open].ends_with('\\')).then(|| (&text[..open], name, &text[close + 2..]))
    })
}

pub(crate) fn environment(name: &str) -> Result<String> {
    let Ok(value) = std::env::var(name) else {
        let known = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        refuse!(
            "`{{{{env.{name}}}}}` needs the environment variable {name}, which is not set{}",
            did_you_mean(name, known)
        );
    };
    secrets::keep(&value);
    Ok(value)
}

/// Text to be filled in for each arrival. `\{{` stands for `{{` itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct Template {
    parts: Vec<Part>,
    size: usize,
}

impl Template {
    pub fn parse(mut text: &str, escape: Escape) -> Result<Self> {
        let mut template = Self { parts: Vec::new(), size: text.len() + 64 };
        let (mut in_string, mut escaped) = (false, false);
        loop {
            let (literal, name, rest) = next_placeholder(text).unwrap_or((text, "", ""));
            let literal = literal.replace("\\{{", "{{");
            match escape {
                Escape::Url => template
                    .literal(percent_encode(literal.as_bytes(), UNSENDABLE).to_string().as_bytes()),
                _ => template.literal(literal.as_bytes()),
            }
            if name.is_empty() {
                return Ok(template);
            }
            for byte in literal.bytes() {
                in_string ^= byte == b'"' && !escaped;
                escaped = byte == b'\\' && !escaped;
            }
            let escape =
                if escape == Escape::Json && !in_string { Escape::JsonValue } else { escape };
            template.value(name, escape)?;
            text = rest;
        }
    }

    fn literal(&mut self, bytes: &[u8]) {
        match self.parts.last_mut() {
            Some(Part::Literal(before)) => before.extend(bytes),
            _ => self.parts.push(Part::Literal(bytes.to_vec())),
        }
    }

    fn value(&mut self, name: &str, escape: Escape) -> Result<()> {
        let source = match (name, name.split_once('.')) {
            ("id", _) => Source::Id,
            ("user", _) => Source::User,
            ("subscriber", _) => Source::Subscriber,
            ("room", _) => Source::Room,
            (_, Some(("data", column))) => Source::Column(column.to_owned()),
            (_, Some(("var", variable))) => Source::Variable(variable.to_owned()),
            (_, Some(("env", variable))) => {
                let mut value = Vec::new();
                escape.write(environment(variable)?.as_bytes(), &mut value);
                self.literal(&value);
                return Ok(());
            }
            _ => refuse!(
                "`{{{{{name}}}}}` is not a placeholder (id, user, subscriber, room, env.NAME, \
                 data.COLUMN or var.NAME; `\\{{{{` is a plain `{{{{`){}",
                did_you_mean(name, WORDS)
            ),
        };
        self.parts.push(Part::Value(source, escape));
        Ok(())
    }

    /// Replaces each of these variables by its value.
    pub fn bind(&mut self, variables: &Variables) {
        for part in std::mem::take(&mut self.parts) {
            match part {
                Part::Literal(text) => self.literal(&text),
                Part::Value(Source::Variable(name), escape)
                    if let Some(value) = variables.get(&name) =>
                {
                    let mut text = Vec::new();
                    escape.write(value.as_bytes(), &mut text);
                    self.literal(&text);
                }
                value => self.parts.push(value),
            }
        }
    }

    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.parts.iter().filter_map(|part| match part {
            Part::Value(source, _) => Some(source),
            Part::Literal(_) => None,
        })
    }

    /// The whole text, if nothing in it changes.
    pub fn fixed(&self) -> Option<&[u8]> {
        match &self.parts[..] {
            [Part::Literal(text)] => Some(text),
            _ => None,
        }
    }

    pub fn has_id(&self) -> bool {
        self.sources().any(|source| *source == Source::Id)
    }

    pub fn has_user(&self) -> bool {
        self.sources().any(|source| *source == Source::User)
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.sources().filter_map(|source| match source {
            Source::Column(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Refuses a placeholder that will have no value in this place.
    pub fn check(&self, place: Place, data: Option<&Data>) -> Result<()> {
        for source in self.sources() {
            match (source, data) {
                (Source::Column(name), Some(data)) => drop(data.column(name)?),
                (Source::Column(name), None) => refuse!("`{{{{data.{name}}}}}` needs a data file"),
                (Source::Variable(name), _) => {
                    refuse!(
                        "`{{{{var.{name}}}}}` has no value: nothing before it captures or sets `{name}`"
                    )
                }
                (Source::Subscriber | Source::Room, _) if place == Place::Step => {
                    refuse!(
                        "`{{{{subscriber}}}}` and `{{{{room}}}}` have values only in a fan-out"
                    );
                }
                (Source::Id, _) if place == Place::Subscription => {
                    refuse!(
                        "`{{{{id}}}}` belongs to a publication; a subscriber has `{{{{subscriber}}}}`"
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn render(&self, scope: &Scope<'_>) -> Result<Vec<u8>> {
        let mut out = Vec::with_capacity(self.size);
        self.render_into(scope, &mut out).map(|()| out)
    }

    /// About how many bytes it renders to.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn render_into(&self, scope: &Scope<'_>, out: &mut Vec<u8>) -> Result<()> {
        let (arrival, mut digits) = (scope.arrival, itoa::Buffer::new());
        for part in &self.parts {
            let (source, escape) = match part {
                Part::Literal(bytes) => {
                    out.extend(bytes);
                    continue;
                }
                Part::Value(source, escape) => (source, escape),
            };
            let unset = |kind, name| {
                report::Error::new(format_args!("`{{{{{kind}.{name}}}}}` has no value"))
            };
            let id;
            let value = match source {
                Source::Id => {
                    id = arrival.prefix.id(arrival.number);
                    &id
                }
                Source::User => digits.format(arrival.user).as_bytes(),
                Source::Subscriber => digits.format(scope.subscriber).as_bytes(),
                Source::Room => digits.format(scope.room).as_bytes(),
                Source::Column(name) => {
                    let data = scope.data.ok_or_else(|| unset("data", name))?;
                    data.cell(arrival.row, data.column(name)?).as_bytes()
                }
                Source::Variable(name) => {
                    let found = scope.variables.iter().find(|(known, _)| known == name);
                    found.ok_or_else(|| unset("var", name))?.1.as_bytes()
                }
            };
            escape.write(value, out);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(text: &str, escape: Escape, value: &str) -> String {
        let (arrival, variables) = (Arrival::lone(), [("v".to_owned(), value.to_owned())]);
        let scope = Scope { variables: &variables, ..Scope::of(&arrival, None) };
        String::from_utf8(Template::parse(text, escape).unwrap().render(&scope).unwrap()).unwrap()
    }

    #[test]
    fn a_value_is_escaped_for_where_it_lands() {
        let value = "a \"b\"&/é\n";
        assert_eq!(
            filled("/x y?q={{ var.v }}", Escape::Url, value),
            "/x%20y?q=a%20%22b%22%26%2F%C3%A9%0A"
        );
        assert_eq!(filled("<a>{{var.v}}</a>", Escape::Markup, "<&>"), "<a>&#60;&#38;&#62;</a>");
        let json = r#"{"q\"":"<{{var.v}}>","bare":{{var.v}},"n":{"m":{{user}}}}"#;
        let json: serde_json::Value =
            serde_json::from_str(&filled(json, Escape::of(json, None), value)).unwrap();
        assert_eq!(
            json,
            serde_json::json!({ "q\"": format!("<{value}>"), "bare": value, "n": { "m": 0 } })
        );
    }

    #[test]
    fn braces_that_are_no_placeholder_stay() {
        assert_eq!(
            filled(r"\{{id}} {{}} {{{var.v}}} {{1}}", Escape::Plain, "x"),
            "{{id}} {{}} {x} {{1}}"
        );
    }

    #[test]
    fn an_unknown_placeholder_is_refused_with_the_nearest() {
        let error = Template::parse("{{usr}}", Escape::Plain).unwrap_err();
        assert!(error.to_string().ends_with("did you mean `user`?"), "{error}");
    }
}

//! Values that are taken from one answer and sent in later requests.

use std::str::FromStr;

use serde_json::Value;

use super::{Escape, Place, Request, Response, Scope, Template};
use crate::{Arrival, Context, Result, bail, refuse, report};

/// Where an answer holds a value: `/json/pointer`, `header:NAME` or `cookie:NAME`.
#[derive(Clone, Debug)]
pub struct Capture(Spot);

#[derive(Clone, Debug)]
enum Spot {
    Pointer(String),
    Header(String),
    Cookie(String),
}

impl FromStr for Capture {
    type Err = report::Error;

    fn from_str(text: &str) -> report::Result<Self> {
        Ok(Self(match text.split_once(':').map(|(kind, name)| (kind, name.trim().to_owned())) {
            _ if text.starts_with('/') => Spot::Pointer(text.to_owned()),
            Some(("header", name)) if !name.is_empty() => Spot::Header(name),
            Some(("cookie", name)) if !name.is_empty() => Spot::Cookie(name),
            _ => refuse!(
                "cannot capture `{text}`; write a JSON pointer such as `/data/token`, \
                 `header:NAME` or `cookie:NAME`"
            ),
        }))
    }
}

impl Capture {
    pub(crate) fn pointer(pointer: &str) -> Self {
        Self(Spot::Pointer(pointer.to_owned()))
    }

    /// The value in this answer. It is an error if there is none.
    pub fn take(&self, answer: &Response) -> Result<String> {
        match &self.0 {
            Spot::Pointer(pointer) => match answer.json::<Value>()?.pointer_mut(pointer) {
                None | Some(Value::Null) => bail!("the answer has no value at `{pointer}`"),
                Some(Value::String(text)) => Ok(std::mem::take(text)),
                Some(value) => Ok(value.to_string()),
            },
            Spot::Header(name) => {
                let value = answer.header(name).map(str::to_owned);
                value.with_context(|| format!("the answer has no header `{name}`"))
            }
            Spot::Cookie(name) => {
                let cookies = answer.headers.get_all(http::header::SET_COOKIE).iter();
                let mut pairs = cookies
                    .filter_map(|cookie| cookie.to_str().ok()?.split(';').next()?.split_once('='));
                let value = pairs.rfind(|(known, _)| known.trim() == name);
                let value = value.with_context(|| format!("the answer sets no cookie `{name}`"))?;
                Ok(value.1.trim().to_owned())
            }
        }
    }
}

/// What `{{var.NAME}}` stands for throughout a load, such as the token from a log-in. The values
/// are masked in messages and logs.
#[derive(Clone, Default)]
pub struct Variables(pub(super) Vec<(String, String)>);

impl Variables {
    /// Sets one, in place of any of that name.
    pub fn set(&mut self, name: &str, value: &str) {
        crate::secrets::keep(value);
        self.0.retain(|(known, _)| known != name);
        self.0.push((name.to_owned(), value.to_owned()));
    }

    /// The text with these variables and the environment's filled in, unescaped.
    pub fn expand(&self, text: &str) -> Result<String> {
        let mut template = Template::parse(text, Escape::Plain)?;
        template.bind(self);
        template.check(Place::Step, None)?;
        Ok(String::from_utf8(template.render(&Scope::of(&Arrival::lone(), None))?)?)
    }
}

impl Request {
    /// Fills these variables into the URL, headers and body that it has so far.
    pub fn bind(self, variables: &Variables) -> Self {
        self.edit(|parts| {
            let headers = parts.header_templates.iter_mut().map(|(_, template)| template);
            let templates = headers.chain([&mut parts.target]).chain(&mut parts.body_template);
            templates.for_each(|template| template.bind(variables));
            Ok(())
        })
    }
}

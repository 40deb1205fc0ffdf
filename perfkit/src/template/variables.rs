//! Values that stay the same throughout a load.

use super::{Escape, Place, Scope, Template};
use crate::{Arrival, Result};

/// What `{{var.NAME}}` stands for throughout a load, such as the token from a log-in. The values
/// are masked in messages and logs.
#[derive(Clone, Default)]
pub struct Variables(Vec<(String, String)>);

impl Variables {
    /// Sets one, in place of any of that name.
    pub fn set(&mut self, name: &str, value: &str) {
        crate::secrets::keep(value);
        self.0.retain(|(known, _)| known != name);
        self.0.push((name.to_owned(), value.to_owned()));
    }

    /// Gives one a stand-in, so that requests can be checked before its value has been captured.
    pub fn declare(&mut self, name: &str) {
        // This is valid wherever a value may land, even as a URL's whole path.
        self.set(name, "/");
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// The text with these variables and the environment's filled in, unescaped.
    pub fn expand(&self, text: &str) -> Result<String> {
        let mut template = Template::parse(text, Escape::Plain)?;
        template.bind(self);
        template.check(Place::Step, None)?;
        Ok(String::from_utf8(template.render(&Scope::of(&Arrival::lone(), None))?)?)
    }
}

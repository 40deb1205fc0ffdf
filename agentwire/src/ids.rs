//! Identifiers. They are opaque, and safe to put in a URL path or a log line as they are.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Text that cannot be an identifier.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an id: use 1 to 64 letters, digits, `-` or `_`")]
pub struct InvalidId(String);

fn checked(text: String) -> Result<String, InvalidId> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
    if (1..=64).contains(&text.len()) && text.bytes().all(allowed) {
        Ok(text)
    } else {
        Err(InvalidId(text.chars().take(80).collect()))
    }
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidId;

            fn try_from(text: String) -> Result<Self, InvalidId> {
                checked(text).map(Self)
            }
        }

        impl std::str::FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

id! {
    /// A person or an agent.
    PrincipalId
}
id! {
    /// A channel.
    ChannelId
}
id! {
    /// A message. Its author chooses it, so it is known before the server answers.
    MessageId
}
id! {
    /// A thread.
    ThreadId
}
id! {
    /// A run of an agent.
    RunId
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_cannot_escape_a_path_or_a_log_line() {
        assert_eq!("run_0a-Z".parse::<RunId>().unwrap().as_str(), "run_0a-Z");
        for text in ["", "..", "a/b", "a?b", "a\n", "\0", &"a".repeat(65)] {
            assert!(serde_json::from_value::<RunId>(text.into()).is_err(), "{text:?}");
        }
    }
}

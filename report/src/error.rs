//! The crate's error: a sentence that says what was wrong and what would be right.

use std::fmt::Display;
use std::path::Path;

/// Input that was refused, or a file that could not be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error with this message.
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }

    /// For `map_err`: puts the file's name before the cause.
    pub fn at<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |cause| Self(format!("{}: {cause}", path.display()))
    }
}

macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::Error::new(format_args!($($message)*)))
    };
}
pub(crate) use refuse;

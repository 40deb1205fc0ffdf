//! Why a step did not succeed.

use std::error::Error;
use std::{fmt, io};

use rustix::io::Errno;

use crate::recorder::Outcome;
use crate::report::record::Class;

/// A classified failure. A step that returns any other error fails with the class `check`.
#[derive(Clone, Debug)]
pub struct Failure {
    pub(crate) outcome: Outcome,
    /// Whether the server is known not to have acted: it answered with an error status, or the
    /// request never reached it. After a timeout or a broken connection it may have.
    pub(crate) refused: bool,
    pub(crate) message: String,
}

impl Failure {
    /// A failure of this class.
    pub fn new(class: Class, message: impl fmt::Display) -> Self {
        let refused = matches!(class, Class::Status | Class::Connect | Class::Tls);
        Self { outcome: Outcome::Failed(class), refused, message: message.to_string() }
    }

    /// The server said to slow down, as an HTTP server does with 429.
    pub fn throttled(message: impl fmt::Display) -> Self {
        Self { outcome: Outcome::Throttled, refused: true, message: message.to_string() }
    }

    /// A failure of this class with the error's causes, unless the generator itself ran out of
    /// descriptors, ports or memory: then the arrival was never sent.
    pub(crate) fn caused_by(class: Class, error: &(dyn Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |&error| error.source());
        let mut words: Vec<_> = causes().map(ToString::to_string).collect();
        words.dedup_by(|cause, before| before.ends_with(cause.as_str()));
        let errno =
            causes().find_map(|cause| Errno::from_io_error(cause.downcast_ref::<io::Error>()?));
        let lacking = match errno {
            Some(Errno::MFILE | Errno::NFILE) => "file descriptors (`ulimit -Hn`)",
            Some(Errno::ADDRNOTAVAIL | Errno::ADDRINUSE) => "local ports",
            Some(Errno::NOBUFS | Errno::NOMEM) => "memory",
            _ => return Self::new(class, words.join(": ")),
        };
        let message = format!("the generator ran out of {lacking}");
        Self { outcome: Outcome::Missed, refused: true, message }
    }

    /// The reason code: the class, or `throttled` or `missed`.
    pub fn code(&self) -> String {
        match self.outcome {
            Outcome::Failed(class) => class.to_string(),
            Outcome::Throttled => "throttled".to_owned(),
            Outcome::Missed | Outcome::Ok => "missed".to_owned(),
        }
    }

    pub(crate) fn of_step(error: crate::Error) -> Self {
        match error.downcast_ref::<Self>() {
            Some(failure) => Self { message: format!("{error:#}"), ..failure.clone() },
            None => Self::caused_by(Class::Check, error.as_ref()),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Failure {}

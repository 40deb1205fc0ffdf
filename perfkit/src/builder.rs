//! Builders that chain without `?`: a bad value is kept, and reported before any load.

use crate::report;

pub(crate) trait Builder: Sized {
    /// Where the first error is kept.
    fn deferred_error(&mut self) -> &mut Option<report::Error>;

    /// Assigns a good value, or keeps the error unless there was an earlier one.
    fn set<V>(mut self, value: report::Result<V>, assign: impl FnOnce(&mut Self, V)) -> Self {
        match value {
            Ok(value) => assign(&mut self, value),
            Err(error) => drop(self.deferred_error().get_or_insert(error)),
        }
        self
    }
}

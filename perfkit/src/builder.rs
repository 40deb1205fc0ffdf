//! Builders that chain without `?`: a bad value is kept, and reported before any load.

use crate::report;

pub(crate) trait Builder: Sized {
    /// Where the first mistake is kept.
    fn mistake(&mut self) -> &mut Option<report::Error>;

    /// Assigns a good value, or keeps the mistake unless there was an earlier one.
    fn set<V>(mut self, value: report::Result<V>, assign: impl FnOnce(&mut Self, V)) -> Self {
        match value {
            Ok(value) => assign(&mut self, value),
            Err(mistake) => drop(self.mistake().get_or_insert(mistake)),
        }
        self
    }
}

//! The names of one load's series.

use std::sync::Mutex;

use crate::lock;
use crate::report::record::{ALL, DELIVERY, Kind};

/// An index into [`Names`].
pub(crate) type SeriesId = u16;

/// Series by number, so that a sample need not carry a name.
#[derive(Debug, Default)]
pub(crate) struct Names(Mutex<Vec<(String, Kind)>>);

impl Names {
    /// The most series in a load. Further names share one series of their kind.
    pub const MAX: usize = 1000;

    /// Whether the name belongs to a series that perfkit makes itself.
    pub fn is_reserved(name: &str) -> bool {
        name == ALL
            || name
                .strip_prefix(DELIVERY)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    }

    pub fn id(&self, name: &str, kind: Kind) -> SeriesId {
        let mut names = lock(&self.0);
        // Two kinds under one name would be added together.
        let taken = (kind != Kind::Delivery && Self::is_reserved(name))
            || names.iter().any(|known| known.0 == name && known.1 != kind);
        let of_kind = |name| format!("{name} ({})", format!("{kind:?}").to_lowercase());
        let mut wanted = (if taken { of_kind(name) } else { name.to_owned() }, kind);
        if names.len() >= Self::MAX && kind != Kind::Delivery && !names.contains(&wanted) {
            wanted.0 = of_kind("other names");
        }
        let index = names.iter().position(|known| *known == wanted).unwrap_or_else(|| {
            names.push(wanted);
            names.len() - 1
        });
        index as SeriesId
    }

    pub fn get(&self, id: SeriesId) -> (String, Kind) {
        lock(&self.0)[usize::from(id)].clone()
    }
}

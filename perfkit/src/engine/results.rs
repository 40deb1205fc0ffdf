//! Counts the results in a response, so that "done" with nothing in it is no success.

use std::hash::{BuildHasher, Hash};
use std::num::NonZeroU32;

use super::{Failure, User};
use crate::Result;
use crate::recorder::{Sample, SeriesId};
use crate::report::record::Class;

/// What tells one query from another. Only this hash of it is stored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Query(pub NonZeroU32);

impl Query {
    pub fn of(query: impl Hash) -> Self {
        let hash = rustc_hash::FxBuildHasher.hash_one(query);
        Self(NonZeroU32::new((hash ^ hash >> 32) as u32).unwrap_or(NonZeroU32::MIN))
    }
}

impl User {
    /// Reports how many results the step got for a query, which is anything that is equal for
    /// identical queries. No results fails the step.
    pub fn results(&mut self, query: impl Hash, count: u64) -> Result<()> {
        let counted = self.record_results(self.series(), Query::of(query), count);
        self.failure = self.failure.take().or(counted.clone().err());
        Ok(counted?)
    }

    pub(crate) fn record_results(
        &self,
        series: SeriesId,
        query: Query,
        count: u64,
    ) -> Result<(), Failure> {
        let sample = self.sample(&self.traffic, 0);
        let (query, bytes_received) = (Some(query.0), self.response_size);
        self.thread.record(Sample { series, query, count, bytes_received, ..sample });
        match count {
            0 => Err(Failure::new(Class::Check, "it was done, but with no results")),
            _ => Ok(()),
        }
    }
}

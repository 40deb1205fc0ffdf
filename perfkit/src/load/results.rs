//! Counts the results in an answer, so that "done" with nothing in it is no success.

use std::hash::{BuildHasher, Hash};
use std::num::NonZeroU32;

use serde_json::Value;

use super::{Failure, User};
use crate::recorder::{Sample, SeriesId};
use crate::report::record::Class;
use crate::report::text::excerpt;
use crate::{Response, Result, refuse, report};

/// What tells one query from another. Only this hash of it is stored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Query(pub NonZeroU32);

impl Query {
    pub fn of(query: impl Hash) -> Self {
        let hash = rustc_hash::FxBuildHasher.hash_one(query);
        Self(NonZeroU32::new((hash ^ hash >> 32) as u32).unwrap_or(NonZeroU32::MIN))
    }
}

/// A JSON pointer (RFC 6901) into an answer.
#[derive(Clone, Debug)]
pub(crate) struct Pointer(String);

impl Pointer {
    pub fn new(text: &str) -> report::Result<Self> {
        if !text.is_empty() && !text.starts_with('/') {
            let text = excerpt(text, 100);
            refuse!("`{text}` is not a JSON pointer; write it as `/{}`", text.replace('.', "/"));
        }
        Ok(Self(text.to_owned()))
    }

    /// The length of the list there, or the whole number.
    pub fn count(&self, response: &Response) -> Result<u64, Failure> {
        let json: Value = response.json().map_err(Failure::of_step)?;
        let count = json.pointer(&self.0).and_then(|value| match value {
            Value::Array(items) => Some(items.len() as u64),
            value => value.as_u64(),
        });
        let lacking = || format!("the answer has no list or count at `{}`", self.0);
        count.ok_or_else(|| Failure::new(Class::Check, lacking()))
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

    pub(super) fn record_results(
        &self,
        series: SeriesId,
        query: Query,
        count: u64,
    ) -> Result<(), Failure> {
        let sample = self.sample(&self.traffic, 0);
        let (query, bytes_received) = (Some(query.0), self.traffic.answer);
        self.lane.record(Sample { series, query, count, bytes_received, ..sample });
        match count {
            0 => Err(Failure::new(Class::Check, "it was done, but with no results")),
            _ => Ok(()),
        }
    }
}

//! The `[job]` table, which makes a scenario's request the submission of an asynchronous job.

use std::time::Duration;

use anyhow::Result;
use perfkit::{Job, Request};
use serde::Deserialize;

use super::Given;
use super::given::list;
use super::load::with;
use super::request::{Maker, RequestOptions};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct JobOptions {
    name: Option<Given<String>>,
    poll: RequestOptions,
    fetch: Option<RequestOptions>,
    id: Option<Given<String>>,
    state: Option<Given<String>>,
    #[serde(default, deserialize_with = "list")]
    done: Vec<Given<String>>,
    #[serde(default, deserialize_with = "list")]
    failed: Vec<Given<String>>,
    every: Option<Given<Duration>>,
    deadline: Option<Given<Duration>>,
    results: Option<Given<String>>,
}

impl JobOptions {
    pub(super) fn calls(&self) -> impl Iterator<Item = &RequestOptions> {
        [&self.poll].into_iter().chain(&self.fetch)
    }

    pub(super) fn job(&self, maker: &Maker<'_>, submit: Request) -> Result<Job> {
        let name = self.name.as_ref().map_or("job", |name| name);
        let mut job = Job::new(name, submit, maker.request(&self.poll)?);
        if let Some(fetch) = &self.fetch {
            job = job.fetch(maker.request(fetch)?);
        }
        if !self.done.is_empty() {
            job = job.done(self.done.iter().map(|state| &state.value));
        }
        if !self.failed.is_empty() {
            job = job.failed(self.failed.iter().map(|state| &state.value));
        }
        job = self.id.iter().fold(job, |job, at| job.id_at(at));
        job = self.state.iter().fold(job, |job, at| job.state_at(at));
        job = self.results.iter().fold(job, |job, at| job.results_at(at));
        Ok(with(with(job, &self.every, Job::every), &self.deadline, Job::deadline))
    }
}

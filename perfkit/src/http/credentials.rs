//! Tells the masking about the secrets that a request will carry.

use super::{Rendered, Request};
use crate::engine::ThreadRole;
use crate::secrets::{self, Source};
use crate::{Data, Result};

/// The source of a request that this thread builds.
pub(super) fn source() -> Source {
    thread_local!(static RUNS_STEPS: bool = ThreadRole::is_running_steps());
    if RUNS_STEPS.with(|runs| *runs) { Source::Step } else { Source::SetUp }
}

impl Request {
    /// Learns the secret fields of its body, and each row that its headers and query will take.
    pub(super) fn keep_secrets(&self, first: &Rendered, data: Option<&Data>) -> Result<()> {
        secrets::keep_fields(first.message(self).body(), source());
        let Some(data) = data else { return Ok(()) };
        for (header, template) in &self.0.header_templates {
            for column in template.columns() {
                secrets::keep_column(data, data.column(column)?, header.as_str());
            }
        }
        let query = self.0.written.1.split_once('?').map_or("", |(_, query)| query);
        for pair in query.split('&') {
            let (name, value) = pair.split_once('=').unwrap_or(("", pair));
            for column in self.0.target.columns().filter(|column| value.contains(column)) {
                secrets::keep_column(data, data.column(column)?, name);
            }
        }
        Ok(())
    }
}

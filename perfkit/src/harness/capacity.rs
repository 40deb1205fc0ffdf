//! Runs a capacity search: one load for each probe that the search asks for.

use std::sync::Arc;

use super::load::LoadSettings;
use super::run_load;
use crate::report::analysis::{Next, Outcome, Probe, Search};
use crate::report::profile::Share;
use crate::report::units::{IntoDuration, IntoRate, Rate};
use crate::{Result, Step, Test, refuse, report};

/// A search for the highest rate that meets a load's rules. It takes a profile's place.
///
/// The rate doubles until a probe fails, the gap is narrowed to 5%, and the answer is confirmed.
/// A probe may have 1% errors unless a rule says otherwise, and fails if a queue builds in it.
///
/// ```no_run
/// # use perfkit::prelude::*;
/// # async fn test(t: &Test, shop: perfkit::Running) -> Result<()> {
/// t.load(Capacity::search().up_to("5000/s"))
///     .require("p99<150ms")
///     .require("knee>=240/s")
///     .run(shop.get("/checkout"))
///     .await
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Capacity {
    start: Option<report::Result<Rate>>,
    search: report::Result<Search>,
}

impl Capacity {
    /// A search from 50/s up to 50,000/s, with probes of 3 s.
    pub fn search() -> Self {
        Self { start: None, search: Ok(Search::default()) }
    }

    /// The first rate. The search goes no lower than a tenth of it.
    pub fn starting_at(self, rate: impl IntoRate) -> Self {
        Self { start: Some(rate.into_rate()), ..self }
    }

    /// The rate that is never exceeded.
    pub fn up_to(self, rate: impl IntoRate) -> Self {
        let search = self.search.and_then(|search| Ok(Search { max: rate.into_rate()?, ..search }));
        Self { search, ..self }
    }

    /// The length of a probe. The one that confirms the answer is three times as long.
    pub fn probe(self, length: impl IntoDuration) -> Self {
        let search = self.search.and_then(|s| Ok(Search { probe: length.into_duration()?, ..s }));
        Self { search, ..self }
    }

    pub(super) fn first_probe(self) -> report::Result<Probe> {
        let search = self.search?;
        let default = if search.start < search.max { search.start } else { search.max };
        Search { start: self.start.unwrap_or(Ok(default))?, ..search }.first()
    }
}

/// Runs probes from `probe` on until the search is over, and gives the last one's load number.
pub(super) async fn search<S: Step>(
    test: &Test,
    settings: LoadSettings,
    mut probe: Probe,
    step: &mut Arc<S>,
) -> Result<usize> {
    if !settings.trackers.is_empty() {
        refuse!("a tracker follows one load, and a search runs many; use stages instead");
    }
    if settings.plan(&**step)?.0.share != Share::WHOLE {
        refuse!("a search cannot be sharded, since each shard would choose its own rates");
    }
    test.phase(&probe.search.to_string());
    let mut past = Vec::new();
    loop {
        test.allow_time(probe.rest);
        let _ = tokio::time::timeout(probe.rest, test.stopping()).await;
        let mut settings = settings.clone();
        settings.probe = Some(probe);
        let number = run_load::run(test, settings, step).await?;
        let Some(outcome) = Outcome::of(&test.record().await?, number) else {
            refuse!("the record of probe {} was not written", probe.index + 1);
        };
        past.push(outcome);
        match probe.search.next(&past) {
            Next::Probe(next) => probe = next,
            Next::Done(_) | Next::Unsettled => return Ok(number),
        }
    }
}

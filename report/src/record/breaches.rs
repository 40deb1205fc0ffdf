//! The seconds in which each rule was outside its limit.

use std::ops::Range;
use std::time::Duration;

use super::Second;
use crate::rule::{Evidence, Metric, Rule};

const MOST_SPELLS: usize = 4096;
/// A breach that lasts this many seconds is no hiccup.
const LASTING: usize = 3;

/// For each rule, the first spells of seconds that broke it, each second taken by itself.
#[derive(Clone, Debug)]
pub(crate) struct Breaches(Vec<(Rule, Vec<Range<u32>>)>);

impl Breaches {
    pub fn new(rules: impl IntoIterator<Item = Rule>) -> Self {
        Self(rules.into_iter().map(|rule| (rule, Vec::new())).collect())
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.0.iter().map(|(rule, _)| rule)
    }

    pub fn see(&mut self, second: &Second) {
        let (steady, margin, at) = (Duration::from_secs(1), Duration::ZERO, second.second);
        for (rule, spells) in self.0.iter_mut().filter(|(rule, _)| rule.metric != Metric::Count) {
            let tally = second.series.get(&rule.series);
            let value = tally.and_then(|tally| rule.observe(Evidence { tally, steady, margin }));
            if value.is_none_or(|value| value.within(rule.limit)) {
                continue;
            }
            if let Some(spell) = spells.last_mut().filter(|spell| spell.end == at) {
                spell.end += 1;
            } else if spells.len() < MOST_SPELLS {
                spells.push(at..at + 1);
            }
        }
    }

    /// When a rule tripped within these seconds: the start of its first spell that lasted, or ran
    /// to their end; failing that, of its first spell.
    pub fn first(&self, rule: &str, within: &Range<u32>) -> Option<u32> {
        let (_, spells) = self.0.iter().find(|(known, _)| known.to_string() == rule)?;
        let clipped = spells.iter().map(|s| s.start.max(within.start)..s.end.min(within.end));
        let mut spells = clipped.filter(|spell| !spell.is_empty());
        let lasting = spells.clone().find(|s| s.len() >= LASTING || s.end == within.end);
        lasting.or(spells.next()).map(|spell| spell.start)
    }
}

//! Decides what became of each figure: a t-test on the runs of both sides, corrected by Holm's
//! method over all the figures of a comparison.

use super::estimate::{Bias, Estimate};
use super::{Change, Outcome, Tolerance};
use crate::stats::{StandardError, Variance, holm};
use crate::units::{Limit, Quantity, Unit};

/// The chance of any false regression among the figures that gate, and among the rest.
const LEVEL: f64 = 0.025;
const LEVEL_OF_THE_REST: f64 = 0.01;
/// A change for the worse that is significant only at this level is too doubtful to pass.
const LEVEL_OF_DOUBT: f64 = 0.1;
/// The chance that a figure lies beyond the end of its range.
const BEYOND_RANGE: f64 = 0.05;
/// A standard deviation between runs of the same code, which a single run cannot show: a
/// share of the figure and, for a time, milliseconds.
const ALLOWANCE: (f64, f64) = (0.025, 0.07);
/// A change of so many tolerances is large, or huge.
const LARGE: f64 = 2.0;
const HUGE: f64 = 5.0;

/// How a figure is to be judged.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    /// Whether more is worse; `None` for a figure that is only shown.
    pub more_is_worse: Option<bool>,
    /// Whether it gates unless the user names other figures.
    pub by_default: bool,
    /// The limit of a rule on the figure, which makes it gate.
    pub limit: Option<Limit>,
    /// What noise in it must not be able to hide, apart from a breach of that limit.
    pub guards: Guard,
    /// How far the measuring itself could put the true change from the one that was measured.
    pub instrument: Bias,
}

/// What a figure must rule out for a comparison to be green, where no limit says what matters.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Guard {
    #[default]
    Nothing,
    /// That it was measured to be worse by a huge amount.
    HugeChange,
    /// That it is worse by more than the tolerance.
    Tolerance,
}

/// A figure whose outcome waits for those that it is tested with.
pub(super) struct Figure {
    pub change: Change,
    /// The series' name, without the number of its load.
    pub series: Option<String>,
    pub terms: Terms,
    /// By how much it got worse.
    worse: f64,
    /// By how much more it could have, at the end of its range.
    hidden: f64,
    /// Whether its new value's range reaches beyond the limit of a rule.
    may_breach: bool,
    /// The p-values of "it is no worse" and "it is no better"; `None` where the noise is unknown.
    p_values: Option<[f64; 2]>,
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn least_time(unit: Unit) -> f64 {
    if unit == Unit::Ms { ALLOWANCE.1 } else { 0.0 }
}

/// The variance of the difference between two sides' means, under a random-effects model: each
/// run has its own error, and differs from the others by some more.
struct Noise<'a> {
    sides: [&'a Estimate; 2],
    /// The variance between runs that their own errors do not explain, if there are enough runs.
    between: Option<Variance>,
}

impl<'a> Noise<'a> {
    fn of(sides: [&'a Estimate; 2]) -> Self {
        let squares = |side: &&Estimate| {
            let mean = mean(&side.runs);
            side.runs.iter().map(|run| (run - mean).powi(2)).sum::<f64>()
        };
        let runs = (sides[0].runs.len() + sides[1].runs.len()) as f64;
        let errors = sides.iter().flat_map(|side| side.errors.iter().flatten());
        let within = errors.map(|e| e.below.value.midpoint(e.above.value)).sum::<f64>() / runs;
        let between = (runs > 2.0).then(|| {
            let total = sides.iter().map(squares).sum::<f64>() / (runs - 2.0);
            Variance::estimated((total - within).max(0.0), runs - 2.0)
        });
        Self { sides, between }
    }

    fn is_known(&self) -> bool {
        self.between.is_some() || self.sides.iter().all(|side| side.errors.is_some())
    }

    /// Of the errors that make `after - before` read too high, or too low. `allowance` is added
    /// to the variance between runs.
    fn of_change(&self, too_high: bool, allowance: f64) -> Variance {
        let between = Variance::known(allowance) + self.between.unwrap_or_default();
        let [before, after] = self.sides;
        within(before, too_high)
            + within(after, !too_high)
            + between.times(1.0 / before.runs.len() as f64 + 1.0 / after.runs.len() as f64)
    }

    /// The highest or the lowest value in the range of the new side.
    fn new_extreme(&self, highest: bool) -> f64 {
        let after = self.sides[1];
        let between = self.between.unwrap_or_default().times(1.0 / after.runs.len() as f64);
        let margin = (within(after, highest) + between).margin(BEYOND_RANGE);
        let by = if highest { margin + after.bias.above } else { -margin - after.bias.below };
        after.value.quantity.value + by
    }
}

/// The variance that the errors within its runs give a side's mean, above it or below.
fn within(side: &Estimate, above: bool) -> Variance {
    let part = |error: &StandardError| if above { error.above } else { error.below };
    let sum: Variance = side.errors.iter().flatten().map(part).sum();
    sum.times((side.runs.len() as f64).powi(-2))
}

impl Figure {
    /// `series` is the series' name and its label in reports.
    pub fn new(
        series: Option<(&str, &str)>,
        metric: &str,
        [before, after]: [&Estimate; 2],
        terms: Terms,
    ) -> Self {
        let Quantity { value: was, unit } = before.value.quantity;
        let change = after.value.quantity.value - was;
        let rises = terms.more_is_worse != Some(false);
        let noise = Noise::of([before, after]);
        let bias = |too_high| match too_high {
            true => before.bias.above + after.bias.below + terms.instrument.below,
            false => before.bias.below + after.bias.above + terms.instrument.above,
        };
        let allowance = (ALLOWANCE.0 * was).hypot(least_time(unit)).powi(2);
        let p_value = |rise: bool| {
            let moved = (mean(&after.runs) - mean(&before.runs)) * if rise { 1.0 } else { -1.0 };
            noise.of_change(rise, allowance).chance_of(moved - bias(rise))
        };
        let hidden = noise.of_change(!rises, 0.0).margin(BEYOND_RANGE) + bias(!rises);
        let known = terms.more_is_worse.is_some() && noise.is_known() && hidden.is_finite();
        Self {
            change: Change {
                series: series.map(|(_, label)| label.to_owned()),
                metric: metric.to_owned(),
                before: before.value,
                after: after.value,
                change: Quantity::new(change, unit),
                change_percent: (was != 0.0).then(|| change * 100.0 / was.abs()),
                noise: known.then_some(hidden),
                outcome: None,
                gates: terms.by_default || terms.limit.is_some(),
                counts: false,
                beyond_tolerance: false,
                badness: if rises { change } else { -change } / was.abs().max(f64::MIN_POSITIVE),
            },
            series: series.map(|(name, _)| name.to_owned()),
            terms,
            worse: if rises { change } else { -change },
            hidden,
            may_breach: terms.limit.is_some_and(|limit| !limit.admits(noise.new_extreme(rises))),
            p_values: noise.is_known().then(|| [p_value(rises), p_value(!rises)]),
        }
    }

    /// Gives each figure its outcome.
    pub fn decide_all(mut figures: Vec<&mut Self>, tolerance: Tolerance) {
        figures.retain(|figure| figure.terms.more_is_worse.is_some());
        let (gating, rest) = figures.into_iter().partition(|figure| figure.change.gates);
        for family in [gating, rest] as [Vec<&mut Self>; 2] {
            let [worse, better] = [0, 1].map(|way| {
                let each = family.iter().map(|figure| figure.p_values.map_or(1.0, |p| p[way]));
                holm(&each.collect::<Vec<_>>())
            });
            for (index, figure) in family.into_iter().enumerate() {
                figure.decide([worse[index], better[index]], tolerance);
            }
        }
    }

    fn decide(&mut self, [p_worse, p_better]: [f64; 2], tolerance: Tolerance) {
        let (Self { worse, hidden, terms, .. }, was) = (&*self, self.change.before.quantity);
        let (gates, allowed) = (self.change.gates, tolerance.allows(was));
        let level = if gates { LEVEL } else { LEVEL_OF_THE_REST };
        // Amid wide noise, a lucky run can look faster by more than its own range.
        let sharp = terms.guards != Guard::Tolerance || *hidden <= LARGE * allowed;
        let outcome = if *worse > allowed && p_worse <= level {
            Outcome::Regressed
        } else if -worse > allowed && p_better <= level {
            Outcome::Improved
        } else if sharp && worse + hidden <= allowed {
            Outcome::NoChange
        } else {
            Outcome::TooNoisy
        };
        let (large, least) = (*worse > LARGE * allowed, least_time(was.unit));
        let huge = *worse > (HUGE * allowed).max(least);
        let noise_matters = || {
            let doubtful = match self.p_values {
                Some([alone, _]) => p_worse <= LEVEL_OF_DOUBT || (huge && alone <= LEVEL_OF_DOUBT),
                None => large,
            };
            (doubtful && *worse > allowed)
                || self.may_breach
                || match terms.guards {
                    Guard::Nothing => false,
                    Guard::HugeChange => huge,
                    Guard::Tolerance => worse.max(0.0) + hidden > least,
                }
        };
        // Holm's correction over many figures can leave even a huge change short of significance.
        let probably_large = self.p_values.is_some_and(|[alone, _]| {
            (large && p_worse <= LEVEL_OF_DOUBT) || (huge && alone <= LEVEL_OF_THE_REST)
        });
        self.change.counts = match outcome {
            Outcome::Regressed => gates || large,
            Outcome::TooNoisy if gates => noise_matters(),
            Outcome::TooNoisy => probably_large,
            Outcome::NoChange | Outcome::Improved => gates,
        };
        self.change.outcome = Some(outcome);
        self.change.beyond_tolerance = self.worse > allowed;
    }
}

impl Change {
    /// Orders figures from the one that needs the least attention to the one that needs the most.
    pub(super) fn by_concern(&self, other: &Self) -> std::cmp::Ordering {
        let rank = |change: &Self| {
            change.outcome.filter(|outcome| change.counts && *outcome > Outcome::Improved)
        };
        let size = |change: &Self| change.outcome.map_or(f64::NEG_INFINITY, |_| change.badness);
        rank(self).cmp(&rank(other)).then(size(self).total_cmp(&size(other)))
    }

    /// The change with its sign: `+18 ms`.
    pub(crate) fn in_units(&self) -> String {
        format!("{}{}", if self.change.value > 0.0 { "+" } else { "" }, self.change)
    }

    /// The change as a share of what the figure was: `+18.0%`.
    pub(crate) fn in_percent(&self) -> Option<String> {
        self.change_percent.map(|percent| format!("{percent:+.1}%").replace("-0.0%", "+0.0%"))
    }

    pub(crate) fn noise_in_units(&self) -> Option<Quantity> {
        self.noise.map(|noise| Quantity::new(noise, self.change.unit))
    }

    /// The figure's name: `p99 of all`.
    pub(crate) fn name(&self) -> String {
        let of = self.series.as_ref().map_or_else(String::new, |series| format!(" of {series}"));
        format!("{}{of}", self.metric)
    }

    pub(super) fn in_words(&self) -> String {
        let (name, Self { before, after, .. }) = (self.name(), self);
        let change = self.in_percent().unwrap_or_else(|| self.in_units());
        let noise = match (self.outcome, self.noise_in_units()) {
            (Some(Outcome::TooNoisy), Some(noise)) => format!(", and the noise is {noise}"),
            (Some(Outcome::TooNoisy), None) => ", and the noise is unknown".to_owned(),
            _ => String::new(),
        };
        format!("{name} went from {before} to {after} ({change}){noise}")
    }
}

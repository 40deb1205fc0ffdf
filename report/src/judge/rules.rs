//! Holds rules and required targets against what was recorded.

use std::time::Duration;

use super::{Check, Verdict, generator};
use crate::analysis::Ladder;
use crate::record::{Health, Histogram, Kind, ON_ANOTHER_CLOCK, Record, Series, Tally};
use crate::rule::{Evidence, Metric, Observed, Rule, Tripped};
use crate::targets::Target;
use crate::text::did_you_mean;
use crate::units::{Limit, Quantity, millis, show_count, show_duration};

/// A series, and what is known about the generator while it was recorded.
pub(crate) struct Subject<'a> {
    pub series: Option<&'a Series>,
    pub steady: Duration,
    pub health: &'a Health,
    pub saturated: bool,
}

/// Each rule of one load, with its observed value and verdict.
pub fn check_rules(record: &Record, number: usize) -> Vec<Check> {
    let Some(load) = record.loads.get(number) else { return Vec::new() };
    let tripped = load.end.as_ref().and_then(|end| end.tripped.as_ref());
    let check = |rule: &Rule| {
        let subject = Subject {
            series: load.series.get(&rule.series),
            steady: load.steady_time(),
            health: &load.health,
            saturated: generator::is_saturated(load),
        };
        let tripped = tripped.filter(|tripped| tripped.rule == *rule);
        Check { load: Some(number), ..check_rule(record, rule, &subject, tripped) }
            .with_interval(rule, std::slice::from_ref(load))
    };
    load.plan.rules.iter().map(check).collect()
}

pub(super) fn check_targets(record: &Record, ladders: &[Ladder]) -> Vec<Check> {
    let health = generator::health(record);
    let saturated = record.loads.iter().any(generator::is_saturated);
    // Stages are never blended: a target on what they recorded is held against their knee.
    let at_knee = |rule: &Rule| {
        let mut staged = record.loads.iter().filter(|load| load.plan.shape.is_staged());
        let applies = staged.any(|load| load.series.contains_key(&rule.series));
        let checks = ladders.iter().filter(|_| applies).map(|ladder| ladder.check(record, rule));
        checks.max_by_key(|check| check.verdict).map(|check| Check { load: None, ..check })
    };
    let check = |target: &Target| {
        let check = match &target.rule {
            Some(rule) if let Some(check) = at_knee(rule) => check,
            Some(rule) => {
                let found = record.series(&rule.series);
                let (series, steady) =
                    found.as_ref().map(|(series, steady)| (series, *steady)).unzip();
                let steady = steady.unwrap_or_default();
                check_rule(
                    record,
                    rule,
                    &Subject { series, steady, health: &health, saturated },
                    None,
                )
                .with_interval(rule, &record.loads)
            }
            None => check_measure(record, target),
        };
        Check { target: Some(target.name.clone()), ..check }
    };
    record.start.targets.iter().map(check).collect()
}

impl Check {
    /// A check that passes or fails on its value alone.
    pub(crate) fn plain(
        rule: String,
        what: &str,
        limit: Limit,
        observed: Observed,
        samples: u64,
    ) -> Self {
        let within = observed.within(limit);
        let verb = if within { "within" } else { "outside" };
        Self {
            target: None,
            load: None,
            limit,
            observed: Some(observed),
            interval: None,
            headroom_percent: limit
                .headroom(observed.quantity.value)
                .filter(|_| !observed.at_least),
            samples,
            verdict: if within { Verdict::Pass } else { Verdict::Fail },
            code: (!within).then(|| "threshold".to_owned()),
            message: format!("{what} is {observed}, {verb} the limit of {limit}"),
            stopped_run: None,
            rule,
        }
    }

    /// A check with nothing to read, which only a test that was cut short can excuse.
    fn empty(record: &Record, rule: String, limit: Limit, message: String) -> Self {
        let cut_short = record.is_cut_short();
        let nothing = Observed::exactly(Quantity::count(0));
        let check = Self {
            observed: None,
            headroom_percent: None,
            message,
            ..Self::plain(rule, "", limit, nothing, 0)
        };
        check.ruled(if cut_short { Verdict::Invalid } else { Verdict::Fail }, "no-samples", "")
    }

    pub(crate) fn ruled(mut self, verdict: Verdict, code: &str, because: &str) -> Self {
        if !because.is_empty() {
            self.message += &format!("; {because}");
        }
        Self { verdict, code: Some(code.to_owned()), ..self }
    }
}

fn check_measure(record: &Record, target: &Target) -> Check {
    let Target { name, limit, .. } = target;
    let text = format!("{name}{}{}", limit.op, limit.bound.exact());
    let checks = record.measures.iter().filter(|measure| measure.name == *name).map(|measure| {
        if measure.samples == 0 {
            return Check::empty(
                record,
                text.clone(),
                *limit,
                format!("{name} was measured from no readings"),
            );
        }
        if measure.quantity.unit != limit.bound.unit {
            let message =
                format!("{name} is {}, which is not in the unit of {limit}", measure.quantity);
            return Check::empty(record, text.clone(), *limit, message);
        }
        Check::plain(
            text.clone(),
            name,
            *limit,
            Observed { quantity: measure.quantity, at_least: measure.at_least },
            measure.samples,
        )
    });
    // A value that was measured twice must hold both times.
    checks.max_by_key(|check| check.verdict).unwrap_or_else(|| {
        let hint = did_you_mean(name, record.measures.iter().map(|measure| &measure.name));
        Check::empty(record, text.clone(), *limit, format!("the test measured no `{name}`{hint}"))
    })
}

pub(crate) fn check_rule(
    record: &Record,
    rule: &Rule,
    subject: &Subject<'_>,
    tripped: Option<&Tripped>,
) -> Check {
    let Rule { metric, limit, series: name } = rule;
    let foreign = record.clock.filter(|_| ON_ANOTHER_CLOCK.contains(&name.as_str()));
    let margin =
        foreign.and_then(|clock| Duration::try_from_secs_f64(clock.uncertainty_ms / 1e3).ok());
    let (margin, steady) = (margin.unwrap_or_default(), subject.steady);
    let read = |tally| rule.observe(Evidence { tally, steady, margin });
    let Some((series, observed)) = subject.series.and_then(|s| Some((s, read(&s.tally)?))) else {
        let hint = match subject.series {
            _ if *metric == Metric::Knee => ": it needs stages, or a capacity search".to_owned(),
            Some(_) => ": no arrival succeeded".to_owned(),
            None => did_you_mean(name, record.names().into_iter().filter(|known| known != name)),
        };
        return Check::empty(
            record,
            rule.to_string(),
            *limit,
            format!("`{rule}` has no samples{hint}"),
        );
    };
    let samples =
        if metric.is_latency() { series.tally.samples() } else { series.tally.scheduled() };
    let what = match margin.is_zero() || !metric.is_latency() {
        true => format!("{metric} of {name}"),
        false => {
            format!("{metric} of {name}, with the clock's error bar of {},", Quantity::from(margin))
        }
    };
    let mut check = Check::plain(rule.to_string(), &what, *limit, observed, samples);
    if let Some(tripped) = tripped {
        let (at, value) = (show_duration(Duration::from_secs(tripped.at.as_secs())), tripped.value);
        let because = format!("this rule stopped the run after {at}, when it was {value}");
        check = Check {
            stopped_run: Some(tripped.clone()),
            ..check.ruled(Verdict::Fail, "threshold", &because)
        };
    } else if samples < rule.fewest_samples() {
        let because = format!(
            "but {metric} needs {} samples and has {}: raise the load or lengthen the window",
            show_count(rule.fewest_samples()),
            show_count(samples)
        );
        return check.ruled(Verdict::Invalid, "too-few-samples", &because);
    }
    if observed.within(*limit) {
        return check;
    }
    let cut_short = tripped.is_none() && record.loads.iter().any(|load| !load.is_complete());
    let mut excused = without_generator(&series.tally);
    // Lag at the window's end moves successes into the drain.
    let lag = subject.health.lag.max().unwrap_or(0) as f64 / 1e9;
    excused.ended += (excused.ended as f64 * lag / steady.as_secs_f64().max(lag)) as u64;
    match excuse(rule, series, read(&excused), subject) {
        Some(because) => check.ruled(Verdict::Invalid, "generator-lag", &because),
        None if cut_short && *metric == Metric::Count && !limit.op.is_upper() => {
            check.ruled(Verdict::Invalid, "threshold", "the load was cut short")
        }
        None => check,
    }
}

/// The tally as it would be if the generator had been on time and missed nothing.
fn without_generator(tally: &Tally) -> Tally {
    let mut excused = tally.clone();
    if !tally.unlagged.is_empty() {
        excused.latency = tally.unlagged.clone();
    }
    for (class, own) in &tally.own_classes {
        excused.classes.entry(*class).and_modify(|count| *count = count.saturating_sub(*own));
    }
    excused.missed = tally.missed.saturating_sub(tally.own_missed);
    excused.ok += tally.own();
    excused.ended += tally.own();
    excused.given_up = Histogram::default();
    let servers = tally.given_up.count().saturating_sub(tally.own());
    excused.given_up.record_n(tally.given_up.min().unwrap_or(0), servers);
    excused
}

/// Why a breach may be the generator's doing, if it may.
fn excuse(
    rule: &Rule,
    series: &Series,
    excused: Option<Observed>,
    subject: &Subject<'_>,
) -> Option<String> {
    let Some(mut excused) = excused else {
        return Some("the generator gave up every sample itself".to_owned());
    };
    if excused.within(rule.limit) {
        return Some(format!(
            "without the generator's own lag and misses it is {excused}, so this says nothing \
             about the server: lower the load, or give the generator more threads or a quieter host"
        ));
    }
    if subject.saturated && (series.kind == Kind::Delivery || rule.metric == Metric::Rps) {
        return Some(generator::SATURATED.to_owned());
    }
    // Stalls can explain a tail only if they cover as much of the time as the tail of the samples.
    let tail = match rule.metric {
        Metric::Percentile(percentile) => 1.0 - percentile.fraction(),
        Metric::Max => 0.0,
        _ => return None,
    };
    let stalls = &subject.health.stalls;
    let longest = Quantity::ms(millis(stalls.max()?));
    excused.quantity.value -= longest.value;
    let enough = stalls.sum() as f64 / 1e9 >= tail * subject.steady.as_secs_f64();
    (enough && rule.limit.op.is_upper() && excused.within(rule.limit)).then(|| {
        format!(
            "the generator stalled for up to {longest}, which could explain it: use a quieter host"
        )
    })
}

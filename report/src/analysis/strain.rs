//! Whether a server's CPU and memory climbed, saturated or stayed flat.

use std::ops::Range;
use std::time::Duration;

use crate::model::SERVER_CPUS;
use crate::record::{Record, Resources};
use crate::units::Quantity;

/// The times to compare, from the start of the test. A run that broke at once has only `after`.
pub(super) struct Spans {
    /// Under the lightest load.
    pub outset: Option<Range<Duration>>,
    /// Just before it broke.
    pub before: Option<Range<Duration>>,
    /// Once it had.
    pub after: Range<Duration>,
}

#[derive(Clone, Copy)]
struct Use {
    /// As a percentage of one core.
    cpu: f64,
    memory: u64,
}

/// The processes that serve the load.
pub(super) fn servers(record: &Record) -> impl Iterator<Item = (&String, &Resources)> {
    record.resources.iter().filter(|(name, _)| *name != "generator")
}

/// In words: `Err` if any process was strained and `Ok` if all were flat; `None` without readings.
///
/// CPU grows with the load that a rate limiter lets through, so a server that is `throttling` is
/// compared with the moment before, and any other with the outset.
pub(super) fn of(
    record: &Record,
    spans: &Spans,
    throttling: bool,
) -> Option<Result<String, String>> {
    let cores = record.facts.get(SERVER_CPUS).and_then(|cores| cores.parse::<f64>().ok());
    let calm = if throttling { &spans.before } else { &spans.outset };
    let signs = servers(record).filter_map(|(name, resources)| {
        let now = read(resources, &spans.after)?;
        let then = calm.as_ref().and_then(|span| read(resources, span));
        Some(sign(name, then, now, cores))
    });
    let signs: Vec<_> = signs.collect();
    signs.iter().find(|sign| sign.is_err()).or(signs.last()).cloned()
}

fn sign(name: &str, then: Option<Use>, now: Use, cores: Option<f64>) -> Result<String, String> {
    let (cpu, memory) = (now.cpu, Quantity::bytes(now.memory));
    // One busy thread is as much a ceiling as all the cores are.
    let saturated = (88.0..=104.0).contains(&cpu) || cores.is_some_and(|cores| cpu >= cores * 85.0);
    if let Some(then) = then {
        if cpu >= then.cpu + 20.0 && cpu >= then.cpu * 1.5 {
            let from = then.cpu;
            return Err(format!("the {name}'s CPU climbed from {from:.0}% to {cpu:.0}% of a core"));
        }
        if now.memory >= (then.memory / 4).max(32 << 20).saturating_add(then.memory) {
            let from = Quantity::bytes(then.memory);
            return Err(format!("the {name}'s memory climbed from {from} to {memory}"));
        }
    }
    if saturated {
        return Err(format!("the {name}'s CPU was saturated, at {cpu:.0}% of a core"));
    }
    Ok(format!("the {name}'s CPU ({cpu:.0}% of a core) and memory ({memory}) stayed flat"))
}

fn read(resources: &Resources, span: &Range<Duration>) -> Option<Use> {
    let around = resources.covering(span);
    let inside: Vec<_> =
        around.iter().filter(|u| (span.start..=span.end).contains(&u.at)).collect();
    // The readings on either side take in idle time, so they serve only where there are no others.
    let readings = if inside.len() >= 2 { inside } else { around.iter().collect() };
    let cpu = readings.last()?.cpu_percent_since(readings.first()?)?;
    Some(Use { cpu, memory: readings.iter().map(|usage| usage.memory).max()? })
}

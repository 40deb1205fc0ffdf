//! What a test found, as it is stored and as it is read back.
//!
//! A test appends [`Entry`] lines to its [`Journal`] as it runs. A [`Record`] is the digest of one
//! pass over a journal, in memory that does not grow with the run's length.

mod bands;
mod breaches;
mod digest;
mod entry;
mod histogram;
mod journal;
mod load;
mod percentile;
mod plan;
mod results;
mod tally;
mod timeline;

pub use digest::{FindingCount, Record, Resources};
pub use entry::{
    Blame, Cell, ClockReading, Ending, Entry, Finding, Health, Kind, LoadEnd, Measure,
    SampleFailure, Start, Tick, Usage,
};
pub use histogram::Histogram;
pub use journal::Journal;
pub(crate) use journal::Second;
pub(crate) use load::MOST_FOLLOWED;
pub use load::{LoadRecord, Series};
pub use percentile::Percentile;
pub use plan::Plan;
pub use results::{Counts, Results};
pub use tally::{Class, Tally};
pub use timeline::{Point, Timeline};

/// The version of the stored format.
pub const FORMAT: u32 = 1;
/// The series that holds every step.
pub const ALL: &str = "all";
/// The series of the time to each recipient.
pub const DELIVERY: &str = "delivery";
/// The series of the time to a publication's last recipient.
pub const DELIVERY_LAST: &str = "delivery-last";
/// The series of the time from a delivery's due time to another clock's stamp on it.
pub const DELIVERY_BEFORE_STAMP: &str = "delivery-before-stamp";
/// The series that have one end on another clock, in a test that read one.
pub(crate) const ON_ANOTHER_CLOCK: [&str; 3] = [DELIVERY, DELIVERY_LAST, DELIVERY_BEFORE_STAMP];
/// The series of times to the first event of a streamed answer.
pub const FIRST_EVENT: &str = "first-event";
/// The series of times between the events of a streamed answer.
pub const EVENT_GAP: &str = "event-gap";

/// Refuses a file or folder that a newer perfkit wrote.
pub(crate) fn check_format(path: &std::path::Path, format: u64) -> crate::Result<()> {
    if format > FORMAT.into() {
        let path = path.display();
        crate::error::refuse!(
            "{path} is in format {format}, and this perfkit reads up to format {FORMAT}; upgrade it"
        );
    }
    Ok(())
}

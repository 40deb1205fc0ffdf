//! Durations, rates and other quantities, as people write and read them.

mod duration;
mod quantity;
mod rate;

pub(crate) use duration::seconds;
pub use duration::{IntoDuration, millis, nanos, parse_duration, show_duration};
pub use quantity::{Limit, Op, Quantity, Unit, show_count, show_number};
pub use rate::{IntoRate, Rate};

/// Splits `1.5 ms` into 1.5 and `ms`. Underscores may group digits.
pub(crate) fn split_number(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let end = text.find(|c: char| !matches!(c, '0'..='9' | '.' | '_')).unwrap_or(text.len());
    let number: f64 = text[..end].replace('_', "").parse().ok()?;
    number.is_finite().then(|| (number, text[end..].trim()))
}

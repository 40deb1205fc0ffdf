//! One run of one tool, checked against the server, and the figure that it gives.

pub mod closed;
pub mod fanout;
pub mod open;
pub mod soak;
mod steady;

/// A trial's figure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub value: f64,
    /// The generator's peak resident bytes, where they say something.
    pub peak: Option<u64>,
}

impl From<f64> for Sample {
    fn from(value: f64) -> Self {
        Self { value, peak: None }
    }
}

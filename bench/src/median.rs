//! The median of some turns, and how far it can be trusted.

/// A median, between two of the values that it came from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Median {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    /// Whether the ends are a 95% confidence interval. Too few values give only their range.
    pub confident: bool,
}

impl Median {
    /// There is none without values, or if one is not finite, as a ratio to 0 is.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values = Vec::from_iter(values);
        if values.is_empty() || !values.iter().all(|value| value.is_finite()) {
            return None;
        }
        values.sort_by(f64::total_cmp);
        let (last, rank) = (values.len() - 1, interval_rank(values.len()));
        let outside = rank.saturating_sub(1);
        Some(Self {
            value: values[last / 2].midpoint(values[last.div_ceil(2)]),
            low: values[outside],
            high: values[last - outside],
            confident: rank > 0,
        })
    }
}

/// The rank from each end, counted from 1, of the values that bound a 95% interval, or 0 if none do.
///
/// Each value falls below the true median as a fair coin does, whatever the distribution. So this is
/// the highest rank for which fewer heads than that have a chance of at most 2.5%.
fn interval_rank(count: usize) -> usize {
    let (mut exactly, mut at_most) = (0.5_f64.powi(count as i32), 0.0);
    let is_rare = |&heads: &usize| {
        at_most += exactly;
        exactly *= (count - heads) as f64 / (heads + 1) as f64;
        at_most <= 0.025
    };
    (0..count).take_while(is_rare).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_first(count: u32) -> (f64, f64, f64, bool) {
        let median = Median::of((1..=count).rev().map(f64::from)).unwrap();
        (median.low, median.value, median.high, median.confident)
    }

    #[test]
    fn intervals_are_those_of_the_sign_test() {
        assert_eq!(of_first(6), (1.0, 3.5, 6.0, true));
        assert_eq!(of_first(21), (6.0, 11.0, 16.0, true));
        assert_eq!(of_first(100), (40.0, 50.5, 61.0, true));
    }

    #[test]
    fn five_values_give_only_their_range() {
        assert_eq!(of_first(5), (1.0, 3.0, 5.0, false));
    }
}

use perfkit_report::record::{Histogram, Percentile};
use proptest::prelude::*;

use crate::records::{MS, assert_at_most_a_thousandth_high};

fn percentile_ms(histogram: &Histogram, percent: f64) -> Option<f64> {
    histogram.percentile(Percentile::new(percent).unwrap()).map(|nanos| nanos as f64 / 1e6)
}

#[test]
fn p99_9_of_a_thousand_samples_is_rank_999() {
    let mut histogram = Histogram::default();
    (1..=1000).for_each(|ms| histogram.record(ms * MS));
    assert_at_most_a_thousandth_high(percentile_ms(&histogram, 99.9), 999.0);
}

#[test]
fn histograms_are_merged_and_percentiles_never_averaged() {
    let (mut fast, mut slow) = (Histogram::default(), Histogram::default());
    fast.record_n(10 * MS, 9900);
    slow.record_n(1000 * MS, 100);
    fast.merge(&slow);
    assert_at_most_a_thousandth_high(percentile_ms(&fast, 99.0), 10.0);
    assert_eq!(percentile_ms(&fast, 99.9), Some(1000.0));
}

#[test]
fn no_samples_is_never_zero() {
    assert_eq!(percentile_ms(&Histogram::default(), 50.0), None);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn percentiles_survive_storing_and_merging(
        seed: u64, count in 1..6000usize, cut in 0..6000usize, bits in 4..50u32, percent in 0.1..99.99f64,
    ) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut times: Vec<u64> = (0..count).map(|_| random.u64(..1 << bits)).collect();
        let mut merged = Histogram::default();
        for part in <[_; 2]>::from(times.split_at(cut.min(count))) {
            let mut histogram = Histogram::default();
            part.iter().for_each(|time| histogram.record(*time));
            merged.merge(&serde_json::from_str(&serde_json::to_string(&histogram).unwrap()).unwrap());
        }
        times.sort_unstable();
        let percentile = Percentile::new(percent).unwrap();
        let (truth, read) = (times[percentile.rank(count as u64) as usize - 1], merged.percentile(percentile).unwrap());
        prop_assert!(read >= truth && read <= truth + truth / 1000 && read <= times[count - 1]);
        prop_assert_eq!((merged.min(), merged.max()), (Some(times[0]), Some(times[count - 1])));
        prop_assert_eq!(merged.sum(), times.iter().map(|time| u128::from(*time)).sum::<u128>());
    }
}

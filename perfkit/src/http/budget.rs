//! The bound on the memory that bodies in flight may take.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MAX_IN_FLIGHT: usize = 1 << 30;
/// Smaller bodies are not counted, so that most requests share no counter between threads.
const UNCOUNTED: usize = 16 << 10;

pub(super) const OVER_BUDGET: &str =
    "the bodies in flight had reached the generator's limit of 1 GiB";

static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);

/// One body's share of the bound, which is given back when this is dropped.
#[derive(Default)]
pub(super) struct Reservation(usize);

impl Reservation {
    /// Grows to cover a body of `size` bytes, and says whether there was room.
    #[inline]
    pub fn grow_to(&mut self, size: usize) -> bool {
        if size <= self.0.max(UNCOUNTED) {
            return true;
        }
        let grown = |total| Some(total + size - self.0).filter(|total| *total <= MAX_IN_FLIGHT);
        let fits = IN_FLIGHT.fetch_update(Relaxed, Relaxed, grown).is_ok();
        if fits {
            self.0 = size;
        }
        fits
    }
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        if self.0 > 0 {
            IN_FLIGHT.fetch_sub(self.0, Relaxed);
        }
    }
}

//! Header maps go round. hyper parses each answer into the map of its request, so a map that an
//! answer is done with serves the next request, and neither of them allocates one.

use std::cell::RefCell;

use http::HeaderMap;

const MOST: usize = 128;
const LARGEST: usize = 64;

thread_local! {
    static SPARE: RefCell<Vec<HeaderMap>> = const { RefCell::new(Vec::new()) };
}

#[inline]
pub(super) fn take() -> HeaderMap {
    SPARE.with_borrow_mut(Vec::pop).unwrap_or_default()
}

#[inline]
pub(super) fn give(mut headers: HeaderMap) {
    headers.clear();
    SPARE.with_borrow_mut(|spare| {
        if spare.len() < MOST && (1..=LARGEST).contains(&headers.capacity()) {
            spare.push(headers);
        }
    });
}

//! Order among the publications of one socket.

use rustc_hash::FxHashMap;

/// A socket, and a publication's place among those that it sent.
type Place = Option<(u32, u64)>;

/// Only publications that are owed at the same time can swap, so a socket with none is forgotten.
#[derive(Default)]
pub(super) struct SocketOrder(FxHashMap<u32, Socket>);

#[derive(Default)]
struct Socket {
    owed: u32,
    /// The latest place that each recipient has seen.
    latest: FxHashMap<u32, u64>,
}

impl SocketOrder {
    pub fn open(&mut self, place: Place) {
        if let Some((socket, _)) = place {
            self.0.entry(socket).or_default().owed += 1;
        }
    }

    pub fn close(&mut self, place: Place) {
        let Some((socket, _)) = place else { return };
        let state = self.0.entry(socket).or_default();
        state.owed = state.owed.saturating_sub(1);
        if state.owed == 0 {
            self.0.remove(&socket);
        }
    }

    /// Notes a receipt, and says whether the recipient already had a later one of that socket.
    pub fn is_overtaken(&mut self, place: Place, recipient: u32) -> bool {
        let Some((socket, place)) = place else { return false };
        let Some(state) = self.0.get_mut(&socket) else { return false };
        let overtaken = state.latest.get(&recipient).is_some_and(|latest| *latest > place);
        if !overtaken && state.owed > 1 {
            state.latest.insert(recipient, place);
        }
        overtaken
    }
}

//! Order among the publications of one socket.

use rustc_hash::FxHashMap;

/// A socket, and a publication's place among those that it sent.
type Place = Option<(u32, u64)>;

/// Only publications that are owed at the same time can swap, so a socket with none is forgotten.
#[derive(Default)]
pub(super) struct SocketOrder {
    sockets: FxHashMap<u32, Socket>,
    /// Whether any publication has had a place.
    pub is_stated: bool,
}

#[derive(Default)]
struct Socket {
    owed: u32,
    /// The latest place that each recipient has seen.
    latest: FxHashMap<u32, u64>,
}

impl SocketOrder {
    pub fn open(&mut self, place: Place) {
        if let Some((socket, _)) = place {
            self.sockets.entry(socket).or_default().owed += 1;
            self.is_stated = true;
        }
    }

    pub fn close(&mut self, place: Place) {
        let Some((socket, _)) = place else { return };
        let state = self.sockets.entry(socket).or_default();
        state.owed = state.owed.saturating_sub(1);
        if state.owed == 0 {
            self.sockets.remove(&socket);
        }
    }

    /// Notes a receipt, and says whether the recipient already had a later one of that socket.
    pub fn is_overtaken(&mut self, place: Place, recipient: u32) -> bool {
        let Some((socket, place)) = place else { return false };
        let Some(state) = self.sockets.get_mut(&socket) else { return false };
        let overtaken = state.latest.get(&recipient).is_some_and(|latest| *latest > place);
        if !overtaken && state.owed > 1 {
            state.latest.insert(recipient, place);
        }
        overtaken
    }
}

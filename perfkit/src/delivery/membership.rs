//! When each recipient belongs to its audiences.

/// Where a recipient stands. [`Recipient::set_presence`](crate::Recipient::set_presence) takes it.
///
/// A publication lasts from its sending until its deliveries have settled or timed out. One that
/// lies wholly within the time that a recipient is `Present` must reach it. One that overlaps any
/// time that it is not `Absent` may, at most once. Any other must not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It has begun to join or to leave, and the server has not yet confirmed that.
    Changing,
    /// It is a member. Every recipient starts so, and one that resumes after a cut stays so.
    Present,
    /// It is not a member.
    Absent,
}

const OPEN: u64 = u64::MAX;

/// One recipient's memberships. Times are nanoseconds from the load's start.
#[derive(Debug)]
pub(super) struct Membership {
    /// Since when it has been present, if it is now.
    present_since: Option<u64>,
    /// The spans in which it was not absent, oldest first. The last may be open.
    spans: Vec<(u64, u64)>,
}

impl Default for Membership {
    fn default() -> Self {
        Self { present_since: Some(0), spans: vec![(0, OPEN)] }
    }
}

impl Membership {
    /// Spans that ended before `horizon` can overlap no publication that is still remembered.
    pub fn change(&mut self, presence: Presence, at: u64, horizon: u64) {
        self.present_since =
            self.present_since.or(Some(at)).filter(|_| presence == Presence::Present);
        match (self.spans.last_mut().filter(|span| span.1 == OPEN), presence) {
            (Some(open), Presence::Absent) => open.1 = at,
            (None, Presence::Changing | Presence::Present) => self.spans.push((at, OPEN)),
            _ => {}
        }
        self.spans.retain(|(_, until)| *until >= horizon);
    }

    /// Whether it has been present ever since a publication was sent.
    pub fn covers(&self, sent_at: u64) -> bool {
        self.present_since.is_some_and(|since| since <= sent_at)
    }

    pub fn overlaps(&self, sent_at: u64, settled_at: u64) -> bool {
        self.spans.iter().any(|&(from, until)| from <= settled_at && sent_at < until)
    }
}

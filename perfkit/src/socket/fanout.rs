//! The step that publishes to subscribers.

use std::time::Duration;

use futures_util::future::OptionFuture;

use super::Subscription;
use super::connection::message_of;
use super::subscribers::{Connected, Member, thread_of};
use super::subscription::{Opening, frame};
use crate::engine::{Outline, Setup, Stage};
use crate::http::Rendered;
use crate::report::record::{Class, Entry};
use crate::report::units::show_count;
use crate::template::{Place, Scope, Template};
use crate::{
    Arrival, Audience, Data, Failure, Request, Result, Step, Tracker, User, bail, refuse, report,
};

/// How long the server has to act on a join that it does not acknowledge, before the load starts.
const JOIN_TAKES: Duration = Duration::from_secs(1);

/// Publishes at the load's rate, and expects each publication at every subscriber of its room,
/// exactly once. What is published must hold `{{id}}`. Where subscribers take values from rows of
/// data, a publication has its sender's row.
///
/// ```no_run
/// # use perfkit::prelude::*;
/// # async fn test(t: &Test, chat: perfkit::Running) -> Result<()> {
/// let publish = chat.post("/rooms/{{room}}").body(r#"{"text":"{{id}}"}"#);
/// let subscribers = Subscription::new(chat.ws("/rooms/{{room}}"), 50).rooms(4);
/// t.load(Profile::constant("100/s").window("30s"))
///     .require("p99<200ms for delivery")
///     .run(Fanout::over_http(publish, subscribers))
///     .await
/// # }
/// ```
#[must_use]
pub struct Fanout {
    via: Via,
    subscription: Subscription,
    /// Sockets that only publish, one to a room.
    publishers: Option<Subscription>,
    without_publisher: bool,
    /// How far apart the rows of two rooms' senders are, if senders have rows of their own.
    rows_per_room: Option<u32>,
    live: Option<Live>,
}

enum Via {
    Http(Request),
    Socket(report::Result<Template>),
}

struct Live {
    /// By room. A room that another shard publishes to has none here.
    rooms: Vec<Option<Room>>,
    members: Vec<Member>,
    subscribers: Connected,
    publishers: Option<Connected>,
}

struct Room {
    audience: Audience,
    /// Its place among the rooms that this process publishes to.
    index: usize,
}

/// A publication that is ready to send.
pub enum Draft {
    Request(Rendered),
    Frame(Vec<u8>),
}

impl Fanout {
    fn new(via: Via, subscription: Subscription) -> Self {
        let rows_per_room = subscription.has_rows().then_some(subscription.per_room);
        Self {
            via,
            subscription,
            publishers: None,
            without_publisher: false,
            rows_per_room,
            live: None,
        }
    }

    /// Publishes with this request. An error status means that nobody may receive it.
    pub fn over_http(publish: Request, subscription: Subscription) -> Self {
        Self::new(Via::Http(publish), subscription)
    }

    /// Publishes this frame on the subscribers' own WebSockets, each in turn. The series is
    /// `publish`, and ends when the frame is written. Each socket's frames must arrive in order.
    pub fn over_socket(template: &str, subscription: Subscription) -> Self {
        Self::new(Via::Socket(frame(template)), subscription)
    }

    /// The subscriber that sends a frame must not receive it.
    pub fn without_publisher(self) -> Self {
        Self { without_publisher: true, ..self }
    }

    /// Sends frames on sockets of their own: as many in each room as `publishers` counts, which
    /// open, join and keep alive as it says. What they receive is not tracked.
    pub fn publishers(self, publishers: Subscription) -> Self {
        // Publishers have the rows of their room's subscribers, if those are enough for them all.
        let rows_per_room = match self.subscription.has_rows() {
            true => Some(self.subscription.per_room.max(publishers.per_room)),
            false => publishers.has_rows().then_some(publishers.per_room),
        };
        Self { publishers: Some(publishers.rooms(self.subscription.rooms)), rows_per_room, ..self }
    }

    /// Fills these variables into all that is sent.
    pub fn bind(self, variables: &crate::Variables) -> Self {
        let via = match self.via {
            Via::Http(request) => Via::Http(request.bind(variables)),
            Via::Socket(mut frame) => {
                frame.iter_mut().for_each(|frame| frame.bind(variables));
                Via::Socket(frame)
            }
        };
        let publishers = self.publishers.map(|publishers| publishers.bind(variables));
        Self { via, subscription: self.subscription.bind(variables), publishers, ..self }
    }

    /// The room of an arrival, and which of that room's sockets sends it.
    fn route(&self, arrival: &Arrival) -> (u64, u64) {
        let rooms = u64::from(self.subscription.rooms);
        let senders = self.publishers.as_ref().unwrap_or(&self.subscription).per_room;
        (arrival.number % rooms, arrival.number / rooms % u64::from(senders))
    }

    /// The row of data that belongs to a room's sender, if senders have rows.
    fn row_of(&self, room: u64, seat: u64) -> Option<u64> {
        self.rows_per_room.map(|rows| room * u64::from(rows) + seat)
    }
}

/// The members of these rooms. With a tracker they are subscribers, spread over its ledgers.
fn members(
    subscription: &Subscription,
    rooms: &[u64],
    tracker: Option<(&Tracker, usize)>,
) -> Vec<Member> {
    let role = if tracker.is_some() { "subscriber" } else { "publisher" };
    let per_room = u64::from(subscription.per_room);
    let count = rooms.len() * per_room as usize;
    let member = |(index, (room, seat))| {
        let number = room * per_room + seat;
        let place = if subscription.rooms > 1 { format!(" in room {room}") } else { String::new() };
        let name = format!("{role} {number}{place}");
        let recipient = tracker.map(|(tracker, ledgers)| {
            tracker.recipient_in(thread_of(index, count, ledgers), name.clone())
        });
        Member { number, row: number, room, name, recipient }
    };
    let seats = rooms.iter().flat_map(|room| (0..per_room).map(move |seat| (*room, seat)));
    seats.enumerate().map(member).collect()
}

impl Step for Fanout {
    type Thread = ();
    type Prepared = Result<Draft, Failure>;

    async fn start_thread(&self) -> Result<()> {
        Ok(())
    }

    fn outline(&self, data: Option<&Data>) -> Result<Outline> {
        let Subscription { request, per_room, rooms, .. } = &self.subscription;
        self.subscription.validate(data)?;
        self.publishers.iter().try_for_each(|publishers| publishers.validate(data))?;
        let (name, line, has_id) = match &self.via {
            Via::Http(_) if self.publishers.is_some() || self.without_publisher => {
                refuse!(
                    "publishing sockets, and leaving the publisher out, need a fan-out over a WebSocket"
                );
            }
            Via::Http(publish) => {
                publish.validate(Place::Publication, data)?;
                (publish.name(), publish.to_string(), publish.has_id())
            }
            Via::Socket(_)
                if !self
                    .publishers
                    .as_ref()
                    .unwrap_or(&self.subscription)
                    .request
                    .is_websocket() =>
            {
                refuse!("frames are published on a WebSocket, which needs a ws:// or wss:// URL");
            }
            Via::Socket(frame) => {
                let frame = frame.clone()?;
                frame.check(Place::Publication, data)?;
                ("publish", "a WebSocket frame".to_owned(), frame.has_id())
            }
        };
        if !has_id {
            refuse!("what is published must hold `{{{{id}}}}`, or no subscriber can recognise it");
        }
        let audience =
            u64::from(*per_room) - u64::from(self.without_publisher && self.publishers.is_none());
        if audience == 0 {
            refuse!("without its publisher, a room of one subscriber has nobody to deliver to");
        }
        let rooms = if *rooms > 1 { format!(" in each of {rooms} rooms") } else { String::new() };
        Ok(Outline {
            variants: vec![(name.to_owned(), 1.0)],
            requests: vec![
                line,
                format!("to {} subscribers{rooms}: {request}", show_count((*per_room).into())),
            ],
            other_series: Some(crate::delivery::SERIES.map(str::to_owned).into()),
            audience: Some(audience),
            ..Outline::default()
        })
    }

    async fn set_up(&mut self, setup: &mut Setup<'_>) -> Result<()> {
        let (share, count) = (setup.plan.share, u64::from(self.subscription.rooms));
        // Otherwise shards would share a room, and each would add subscribers of its own to it.
        if !count.is_multiple_of(share.of) {
            let (of, next) = (share.of, count.next_multiple_of(share.of));
            refuse!(
                "each room stays on one shard, so {of} shards need a multiple of {of} rooms, such as {next}, not {count}"
            );
        }
        // The rooms that this shard's arrivals fall in, so that each delivery is timed on one clock.
        let ours = Vec::from_iter((share.index..count).step_by(share.of as usize));
        let threads_for = |subscription: &Subscription| {
            (setup.plan.threads as usize).min(ours.len() * subscription.per_room as usize)
        };
        let (threads, recorder) = (threads_for(&self.subscription), &setup.environment.recorder);
        let tracker = Tracker::with_ledgers(threads);
        let members = members(&self.subscription, &ours, Some((&tracker, threads)));
        let holds = "every subscriber connects and stays connected".to_owned();
        recorder.write(Entry::Gate { code: "connection".to_owned(), holds });
        recorder.phase(&format!("connecting {} subscribers", show_count(members.len() as u64)));
        let subscribers =
            Connected::open(setup, &self.subscription, &members, (threads, Some(&tracker))).await?;
        let mut publishers = None;
        if let Some(own) = self.publishers.as_ref().filter(|_| subscribers.ready > 0) {
            let mut members = self::members(own, &ours, None);
            for member in &mut members {
                let seat = member.number % u64::from(own.per_room);
                member.row = self.row_of(member.room, seat).unwrap_or(member.row);
            }
            publishers =
                Some(Connected::open(setup, own, &members, (threads_for(own), None)).await?);
        }
        if publishers.as_ref().unwrap_or(&subscribers).ready == 0 {
            // Each failure is a finding already. Stopping the test makes those its only reasons.
            setup.environment.interrupt.advance(Stage::Stopping);
            bail!("no load was sent, since no subscriber or no publisher could connect");
        }
        let is_unacknowledged =
            |one: &Subscription| matches!(one.opening.last(), Some(Opening::Send(_)));
        if self.publishers.iter().chain([&self.subscription]).any(is_unacknowledged) {
            recorder.phase("waiting for the joins to take effect");
            tokio::time::sleep(JOIN_TAKES).await;
        }
        let mut rooms: Vec<_> = (0..count).map(|_| None).collect();
        for (index, seats) in members.chunks(self.subscription.per_room as usize).enumerate() {
            let audience = tracker.audience(seats.iter().flat_map(|member| &member.recipient));
            rooms[seats[0].room as usize] = Some(Room { audience, index });
        }
        self.live = Some(Live { rooms, members, subscribers, publishers });
        setup.companions.push(tracker.companion());
        Ok(())
    }

    async fn tear_down(&mut self) {
        if let Some(Live { subscribers, publishers, .. }) = self.live.take() {
            tokio::join!(subscribers.close(), OptionFuture::from(publishers.map(Connected::close)));
        }
    }

    fn prepare(&self, (): &(), arrival: &Arrival, data: Option<&Data>) -> Self::Prepared {
        let (room, seat) = self.route(arrival);
        let subscriber = room * u64::from(self.subscription.per_room) + seat;
        let arrival = Arrival { row: self.row_of(room, seat).unwrap_or(arrival.row), ..*arrival };
        let scope = Scope { room, subscriber, ..Scope::of(&arrival, data) };
        match &self.via {
            Via::Http(request) => request.render(&scope).map(Draft::Request),
            Via::Socket(frame) => {
                let frame =
                    frame.as_ref().map_err(Clone::clone).and_then(|frame| frame.render(&scope));
                frame.map(Draft::Frame).map_err(|error| Failure::new(Class::Check, error))
            }
        }
    }

    async fn perform(
        &self,
        (): &(),
        draft: Self::Prepared,
        user: &mut User,
    ) -> Result<(), Failure> {
        let arrival = user.arrival;
        let ((room, seat), id) = (self.route(&arrival), arrival.prefix.id(arrival.number));
        let found =
            self.live.as_ref().and_then(|live| Some((live, live.rooms[room as usize].as_ref()?)));
        let (live, room) =
            found.ok_or_else(|| Failure::new(Class::Check, "its room has no subscribers here"))?;
        match (draft?, &self.via) {
            (Draft::Request(rendered), Via::Http(request)) => {
                let publication = room.audience.expect(&arrival, id);
                let lag = user.lag.clone();
                let sent =
                    publication.send(&lag, user.exchange(request, Ok(rendered), false)).await;
                publication.ended(sent)
            }
            (Draft::Frame(frame), _) => {
                let senders = self.publishers.as_ref().unwrap_or(&self.subscription).per_room;
                let socket = room.index * senders as usize + seat as usize;
                let writer =
                    live.publishers.as_ref().unwrap_or(&live.subscribers).writers[socket].as_ref();
                let writer = writer
                    .ok_or_else(|| Failure::new(Class::Connect, "its socket never connected"))?;
                let left_out = self.without_publisher && live.publishers.is_none();
                let except = left_out.then(|| live.members[socket].recipient.as_ref()).flatten();
                let expect = |place| {
                    room.audience.expect_from(&arrival, &id, except, Some((socket as u32, place)))
                };
                user.traffic.sent = frame.len() as u64;
                let (publication, sent) = writer.send_with(message_of(frame), expect).await;
                // A socket that the generator's stall has broken stays broken for later publications.
                let generator_caused = writer.was_cut_by_generator();
                publication.ended(sent.map_err(|failure| Failure {
                    generator_caused: generator_caused || failure.generator_caused,
                    ..failure
                }))
            }
            (Draft::Request(_), Via::Socket(_)) => {
                unreachable!("a draft is made by its own fan-out")
            }
        }
    }
}

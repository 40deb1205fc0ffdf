//! How subscribers connect, and where they find ids.

use std::sync::Arc;
use std::time::Duration;

use super::finder::Key;
use crate::builder::Builder;
use crate::json::JsonPointer;
use crate::report::units::IntoDuration;
use crate::template::{Escape, Place, Template};
use crate::{Data, Request, Result, refuse, report, secrets};

const MAX_SUBSCRIBERS: u64 = 1_000_000;

/// Many subscribers: WebSockets for a `ws://` URL, or server-sent-event streams for an `http://` one.
///
/// The URL, headers and frames may hold `{{subscriber}}` and `{{room}}`, and `{{data.COLUMN}}`
/// gives subscriber n row n.
#[derive(Clone)]
#[must_use]
pub struct Subscription {
    pub(super) request: Request,
    pub(super) per_room: u32,
    pub(super) rooms: u32,
    pub(super) opening: Vec<Opening>,
    pub(super) periodic: Option<(Duration, Template)>,
    pub(super) replies: Vec<(String, Template)>,
    pub(super) key: Key,
    pub(super) sequence: Option<JsonPointer>,
    deferred_error: Option<report::Error>,
}

/// One thing that a subscriber does before it is ready.
#[derive(Clone)]
pub(super) enum Opening {
    Send(Template),
    Await(String),
}

pub(super) fn frame(text: &str) -> report::Result<Template> {
    secrets::keep_fields(text.as_bytes(), secrets::Source::SetUp);
    Template::parse(text, Escape::of(text, None))
}

fn pointer(text: &str) -> report::Result<JsonPointer> {
    if text.is_empty() {
        refuse!("a JSON pointer is empty; write one such as `/id`");
    }
    JsonPointer::parse(text).map_err(report::Error::new)
}

impl Subscription {
    /// `count` subscribers in each room, each opened with this request.
    pub fn new(request: Request, count: u32) -> Self {
        let (opening, replies, key) = (Vec::new(), Vec::new(), Key::Anywhere);
        Self {
            request,
            per_room: count,
            rooms: 1,
            opening,
            periodic: None,
            replies,
            key,
            sequence: None,
            deferred_error: None,
        }
    }

    /// The number of rooms, each with its own subscribers. Publications go to each in turn.
    pub fn rooms(self, rooms: u32) -> Self {
        Self { rooms, ..self }
    }

    /// Sends this frame on connecting. Joins and awaited replies happen in the order written.
    /// If no reply is awaited after the last join, the load starts a second later.
    pub fn join(self, template: &str) -> Self {
        self.set(frame(template), |this, frame| this.opening.push(Opening::Send(frame)))
    }

    /// Waits for a frame that holds this text before the subscriber goes on, or is ready.
    pub fn await_reply(mut self, text: &str) -> Self {
        self.opening.push(Opening::Await(text.to_owned()));
        self
    }

    /// Sends this frame at an interval, as a heartbeat.
    pub fn every(self, interval: impl IntoDuration, template: &str) -> Self {
        let periodic =
            interval.into_duration().and_then(|interval| Ok((interval, frame(template)?)));
        self.set(periodic, |this, periodic| this.periodic = Some(periodic))
    }

    /// Answers each frame that is this text, or has it as one of its lines or as a JSON string.
    /// So `2` matches Socket.IO's ping but not `42[…]`, and `ping` matches `{"type":"ping"}`.
    pub fn reply(self, to: &str, template: &str) -> Self {
        self.set(frame(template), |this, frame| this.replies.push((to.trim().to_owned(), frame)))
    }

    /// Looks for ids only at this JSON pointer, in which `*` stands for every item of an array.
    /// Without a key, each mention of an id anywhere in a frame is a delivery.
    pub fn key(self, pointer: &str) -> Self {
        self.set(self::pointer(pointer), |this, pointer| this.key = Key::Pointer(pointer))
    }

    /// Finds the ids in a frame with this function: none, one or several.
    pub fn ids(self, find: impl Fn(&[u8]) -> Vec<String> + Send + Sync + 'static) -> Self {
        Self { key: Key::Function(Arc::new(find)), ..self }
    }

    /// Judges order by the server's sequence number at this JSON pointer.
    pub fn sequence(self, pointer: &str) -> Self {
        self.set(self::pointer(pointer), |this, pointer| this.sequence = Some(pointer))
    }

    /// Fills these variables into the request and the frames that it has so far.
    pub fn bind(mut self, variables: &crate::Variables) -> Self {
        for step in &mut self.opening {
            if let Opening::Send(frame) = step {
                frame.bind(variables);
            }
        }
        self.replies.iter_mut().for_each(|(_, frame)| frame.bind(variables));
        self.periodic.iter_mut().for_each(|(_, frame)| frame.bind(variables));
        Self { request: self.request.bind(variables), ..self }
    }

    /// The subscription, or the first error made in building it.
    pub fn checked(self) -> Result<Self> {
        self.deferred_error.clone().map_or(Ok(self), |error| Err(error.into()))
    }

    /// All the frames that a subscriber may send.
    fn frames(&self) -> impl Iterator<Item = &Template> {
        let joins = self.opening.iter().filter_map(|step| match step {
            Opening::Send(frame) => Some(frame),
            Opening::Await(_) => None,
        });
        let replies = self.replies.iter().map(|(_, frame)| frame);
        joins.chain(replies).chain(self.periodic.iter().map(|(_, frame)| frame))
    }

    /// Whether each subscriber takes values from a row of the data.
    pub(super) fn has_rows(&self) -> bool {
        self.request.has_columns() || self.frames().any(|frame| frame.columns().next().is_some())
    }

    pub(super) fn validate(&self, data: Option<&Data>) -> Result<()> {
        if let Some(error) = &self.deferred_error {
            return Err(error.clone().into());
        }
        self.request.validate(Place::Subscription, data)?;
        let count = u64::from(self.per_room) * u64::from(self.rooms);
        if !(1..=MAX_SUBSCRIBERS).contains(&count) {
            refuse!(
                "a fan-out has 1 to {MAX_SUBSCRIBERS} subscribers in all its rooms, not {count}"
            );
        }
        if self.periodic.as_ref().is_some_and(|(interval, _)| *interval < Duration::from_millis(1))
        {
            refuse!("a periodic frame needs an interval of 1ms or more");
        }
        for frame in self.frames() {
            if !self.request.is_websocket() {
                refuse!("an event stream cannot send frames; subscribe with a ws:// or wss:// URL");
            }
            frame.check(Place::Subscription, data)?;
        }
        Ok(())
    }
}

impl Builder for Subscription {
    fn deferred_error(&mut self) -> &mut Option<report::Error> {
        &mut self.deferred_error
    }
}

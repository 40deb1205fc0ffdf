//! One subscriber of a fan-out: it opens, joins, and then reports what it receives.

use std::pin::pin;
use std::task::{Context, Poll, ready};

use memchr::memmem;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::connection::message_of;
use super::subscribers::{Member, SubscriberGroup};
use super::subscription::Opening;
use super::{Listener, Socket};
use crate::http::HttpClient;
use crate::report::record::{Blame, Class};
use crate::report::units::show_duration;
use crate::secrets::excerpt;
use crate::template::{Scope, Template};
use crate::{Arrival, Failure, Message, Receipt, Result};

pub(super) struct Subscriber<'a> {
    group: &'a SubscriberGroup,
    member: &'a Member,
    heartbeat: Option<Box<Interval>>,
}

/// What a subscriber that is not yet ready waits for, and the last frame that it got meanwhile.
#[derive(Default)]
struct Awaiting<'a> {
    text: Option<&'a str>,
    last_frame: Option<Message>,
}

impl<'a> Subscriber<'a> {
    pub fn new(group: &'a SubscriberGroup, member: &'a Member) -> Self {
        Self { group, member, heartbeat: None }
    }

    fn with_scope<T>(&self, then: impl FnOnce(&Scope<'_>) -> T) -> T {
        let Member { number, row, room, .. } = *self.member;
        let arrival = Arrival { row, user: number, ..Arrival::lone() };
        let data = self.group.environment.data.as_ref();
        then(&Scope { subscriber: number, room, ..Scope::of(&arrival, data) })
    }

    fn render(&self, frame: &Template) -> Result<Message, Failure> {
        let frame = self.with_scope(|scope| frame.render(scope));
        frame.map(message_of).map_err(|error| Failure::new(Class::Check, error))
    }

    /// Connects and joins, within the group's deadline.
    pub async fn open(&mut self, client: &HttpClient) -> Result<Socket, Failure> {
        let (group, mut awaiting) = (self.group, Awaiting::default());
        let opened = group.deadline.limit(pin!(self.open_and_join(client, &mut awaiting))).await;
        let socket = opened.ok_or_else(|| {
            let mut message = format!("not ready within {}", show_duration(group.patience));
            if let Some(text) = awaiting.text {
                message += &format!(", since no frame held `{}`; ", excerpt(text, 100));
                message += &awaiting.last_frame.map_or("none came".to_owned(), |frame| {
                    let frame = frame.into_data();
                    format!("the last was `{}`", excerpt(&String::from_utf8_lossy(&frame), 200))
                });
            }
            Failure::new(Class::Timeout, message)
        })??;
        self.heartbeat = group.subscription.periodic.as_ref().map(|(every, _)| {
            // Spread out, as the heartbeats of real clients are.
            let first = every.mul_f64(1.0 - (self.member.number as f64 * 0.618_034).fract());
            let mut ticks = interval_at(Instant::now() + first, *every);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            Box::new(ticks)
        });
        Ok(socket)
    }

    async fn open_and_join(
        &self,
        client: &HttpClient,
        awaiting: &mut Awaiting<'a>,
    ) -> Result<Socket, Failure> {
        let subscription = &self.group.subscription;
        let open = async || {
            let rendered = self.with_scope(|scope| subscription.request.render(scope))?;
            Socket::open_with(client, &subscription.request, rendered).await
        };
        let mut socket = self.group.in_turn(open).await?;
        for step in &subscription.opening {
            let text = match step {
                Opening::Send(frame) => {
                    Box::pin(socket.send(self.render(frame)?)).await?;
                    continue;
                }
                Opening::Await(text) => awaiting.text.insert(text).as_bytes(),
            };
            loop {
                let ((message, _), mut replies) = (socket.receive().await?, Vec::new());
                let frame = awaiting.last_frame.insert(message).clone().into_data();
                self.reply(&frame, &mut replies)?;
                Box::pin(socket.send_all(replies)).await?;
                if memmem::find(&frame, text).is_some() {
                    break;
                }
            }
        }
        Ok(socket)
    }

    #[inline]
    fn reply(&self, frame: &[u8], outgoing: &mut Vec<Message>) -> Result<(), Failure> {
        for (to, reply) in &self.group.subscription.replies {
            if calls_for(frame, to.as_bytes()) {
                outgoing.push(self.render(reply)?);
            }
        }
        Ok(())
    }
}

impl Listener for Subscriber<'_> {
    #[inline]
    fn receive(
        &mut self,
        message: Message,
        receipt: Receipt,
        outgoing: &mut Vec<Message>,
    ) -> Result<()> {
        let (frame, group) = (message.into_data(), self.group);
        if let (Some(recipient), Some(ledger)) = (&self.member.recipient, &group.ledger)
            && !group.finder.read(&frame, receipt, recipient, &mut ledger.borrow_mut())
        {
            group.environment.recorder.finding("sequence", Blame::Generator, 1, || {
                "a delivery has no whole number at the sequence's pointer, so its order cannot be judged".into()
            });
        }
        Ok(self.reply(&frame, outgoing)?)
    }

    #[inline]
    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Message>>> {
        let (Some(ticks), Some((_, frame))) =
            (&mut self.heartbeat, &self.group.subscription.periodic)
        else {
            return Poll::Pending;
        };
        ready!(ticks.poll_tick(context));
        Poll::Ready(Ok(Some(self.render(frame)?)))
    }
}

/// Whether the text is the frame, one of its lines, or one of its JSON strings.
fn calls_for(frame: &[u8], text: &[u8]) -> bool {
    let edge = |byte: Option<&u8>| byte.is_none_or(|byte| matches!(byte, b'\r' | b'\n'));
    memmem::find_iter(frame, text).any(|start| {
        let (before, after) = (frame[..start].last(), frame.get(start + text.len()));
        (edge(before) && edge(after)) || (before == Some(&b'"') && after == before)
    })
}

//! Reads a streamed answer to its end, and records `first-event` and `event-gap`.

use std::rc::Rc;
use std::time::{Duration, Instant};

use http::header::CONTENT_TYPE;
use http::response::Parts;

use super::reader::ask_for_events;
use super::{EventReader, Events};
use crate::http::response::MOST_KEPT;
use crate::http::{Rendered, streaming};
use crate::load::{Lane, Traffic};
use crate::recorder::{Outcome, Sample, since};
use crate::report::record::{Class, EVENT_GAP, FIRST_EVENT, Kind};
use crate::report::text::excerpt;
use crate::report::units::show_duration;
use crate::secrets::redact_with;
use crate::{Failure, Request, Response, User};

/// How long after its terminator a body may take to end, for its connection to be used again.
const TAIL: Duration = Duration::from_secs(1);

/// Times the wait for a stream's next event.
#[derive(Clone)]
pub(crate) struct Stopwatch {
    lane: Rc<Lane>,
    /// The wait's sample, in which `end` is so far when the wait began.
    sample: Sample,
    series: &'static str,
    /// Whether to be dropped is to be given up, as it is while the request is in flight.
    running: bool,
}

impl Stopwatch {
    /// Runs from the arrival's due time or, for a call within a flow, from when that `began`.
    pub fn new(user: &User, began: Option<u64>) -> Box<Self> {
        let arrival = &user.arrival;
        let (end, lag) = began.map_or((arrival.at, arrival.lag), |began| (began, 0));
        let (due, segment) = (arrival.at, arrival.segment);
        let sample = Sample { due, segment, end, lag, count: 1, ..Sample::default() };
        Box::new(Self { lane: user.lane.clone(), sample, series: FIRST_EVENT, running: false })
    }

    fn lap(&mut self, moment: Instant, outcome: Outcome) {
        let end = since(self.lane.shared.start, moment);
        let (series, _) = self.lane.series(self.series, Kind::Timing);
        let latency = end.saturating_sub(self.sample.end);
        self.lane.record(Sample { series, end, latency, outcome, ..self.sample });
        (self.sample, self.series) = (Sample { end, lag: 0, wait: 0, ..self.sample }, EVENT_GAP);
    }
}

/// A wait that is given up must count, or a server that stalls would leave only its fast samples.
impl Drop for Stopwatch {
    fn drop(&mut self) {
        if self.running {
            self.sample.own = self.lane.shared.test.is_stopping();
            let class = if self.sample.own { Class::Unfinished } else { Class::Timeout };
            self.lap(Instant::now(), Outcome::Failed(class));
        }
    }
}

/// Sends a request that is not plain HTTP/1.1, and reads its answer as the request says.
pub(in crate::http) async fn exchange(
    request: &Request,
    mut rendered: Rendered,
    keep: bool,
    traffic: &mut Traffic,
    stopwatch: Option<&Stopwatch>,
) -> Result<Response, Failure> {
    let (Some(events), Some(stopwatch)) = (&request.0.events, stopwatch) else {
        return streaming::exchange(request, &rendered, keep, traffic).await;
    };
    ask_for_events(&mut rendered);
    let mut reading = Reading { events, rendered: &rendered, stopwatch: stopwatch.clone(), keep };
    reading.stopwatch.running = true;
    let answer = reading.answer(request, traffic).await;
    reading.stopwatch.running =
        answer.as_ref().is_err_and(|failure| failure.outcome == Outcome::Failed(Class::Timeout));
    answer
}

struct Reading<'a> {
    events: &'a Events,
    rendered: &'a Rendered,
    stopwatch: Stopwatch,
    keep: bool,
}

impl Reading<'_> {
    async fn answer(
        &mut self,
        request: &Request,
        traffic: &mut Traffic,
    ) -> Result<Response, Failure> {
        let began = Instant::now();
        let opening = streaming::open(request, self.rendered, traffic);
        let (head, chunks) = self.unless_idle(began, opening).await?;
        if !request.accepts(head.status) {
            return streaming::read_whole(request, (head, chunks), false, traffic).await;
        }
        self.stopwatch.sample.wait = traffic.wait;
        let mut reader = EventReader::new(chunks);
        let response = self.read(head, &mut reader, began, traffic).await;
        traffic.received += reader.received();
        if response.is_ok() {
            tokio::task::spawn_local(tokio::time::timeout(TAIL, async move {
                while let Ok(Some(_)) = reader.next().await {}
            }));
        }
        response
    }

    async fn unless_idle<T>(
        &self,
        heard: Instant,
        next: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let Some(idle) = self.events.idle else { return next.await };
        tokio::time::timeout(idle.saturating_sub(heard.elapsed()), next).await.map_err(|_| {
            Failure::new(Class::Timeout, format_args!("no event for {}", show_duration(idle)))
        })?
    }

    async fn read(
        &mut self,
        head: Parts,
        reader: &mut EventReader,
        mut heard: Instant,
        traffic: &mut Traffic,
    ) -> Result<Response, Failure> {
        let (mut body, mut cut, mut terminated) = (String::new(), false, false);
        while !terminated && let Some((event, at)) = self.unless_idle(heard, reader.next()).await? {
            let meaning = self.events.meaning(&event);
            (heard, terminated) = (at, meaning.last);
            if meaning.error {
                let data = excerpt(&redact_with(&event.data, self.rendered.secrets()), 200);
                return Err(Failure::new(
                    Class::Check,
                    format_args!("an error event came: {data}"),
                ));
            }
            if meaning.timed {
                self.stopwatch.lap(at, Outcome::Ok);
                cut |= self.keep && body.len() + event.data.len() >= MOST_KEPT;
                if self.keep && !cut {
                    body.extend([&event.data, "\n"]);
                }
            }
        }
        traffic.ended = Some(if terminated { heard } else { Instant::now() });
        let Some(lack) = self.events.lack(terminated, self.stopwatch.series == EVENT_GAP) else {
            return Ok(Response {
                status: head.status,
                headers: head.headers,
                body: body.into(),
                cut,
            });
        };
        let kind = head.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let other = kind.filter(|kind| !kind.starts_with("text/event-stream"));
        let hint = other.map(|kind| format!("; its content type is `{}`", excerpt(kind, 60)));
        let message = format!("the stream ended without {lack}{}", hint.unwrap_or_default());
        Err(Failure::new(Class::Check, message))
    }
}

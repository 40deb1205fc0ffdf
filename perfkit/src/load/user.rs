//! What a step can see and do.

use std::any::Any;
use std::borrow::Borrow;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::lane::Lane;
use super::{Arrival, Failure, Query};
use crate::http::{Browser, Rendered, Scope, Stopwatch};
use crate::recorder::{Outcome, Sample, SeriesId, since};
use crate::report::record::Kind;
use crate::report::units::nanos;
use crate::{Request, Response, Result, Test, refuse};

/// What one or more requests moved, and when.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traffic {
    pub status: u16,
    pub sent: u64,
    pub received: u64,
    /// The size of the last answer's body.
    pub answer: u64,
    /// Nanoseconds spent connecting.
    pub wait: u64,
    /// When the last byte came, taken before any check.
    pub ended: Option<Instant>,
    /// Whether the server asked for a DPoP nonce, so that the request was sent again.
    pub challenged: bool,
}

/// The one who runs a step, with their connections, cookies and state.
///
/// In a closed profile a user lives through all their steps. In an open one each arrival is a new
/// user, and only connections are kept.
///
/// ```no_run
/// # use perfkit::prelude::*;
/// # async fn test(t: &Test, shop: perfkit::Running) -> Result<()> {
/// t.load(Profile::users(20).think("1s").window("30s"))
///     .require("p95<300ms for GET /cart")
///     .run(async move |user: &mut User| {
///         user.send(shop.post("/login").body(r#"{"name":"user{{user}}"}"#)).await?;
///         let cart = user.send(shop.get("/cart")).await?;
///         ensure!(cart.text().contains("total"), "the cart has no total");
///         Ok(())
///     })
///     .await
/// # }
/// ```
pub struct User {
    pub(crate) lane: Rc<Lane>,
    pub(crate) arrival: Arrival,
    pub(crate) traffic: Traffic,
    /// The first call of this step that failed. It fails the step even if the closure goes on.
    pub(super) failure: Option<Failure>,
    /// The series and start of a call in flight.
    pub(super) call: Option<(SeriesId, u64)>,
    browser: Browser,
    variables: Vec<(String, String)>,
    state: Vec<Box<dyn Any>>,
}

impl User {
    pub(super) fn new(lane: Rc<Lane>) -> Self {
        Self {
            arrival: lane.shared.arrival(0, 0, 0),
            lane,
            traffic: Traffic::default(),
            failure: None,
            call: None,
            browser: Browser::default(),
            variables: Vec::new(),
            state: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn forget(&mut self) {
        self.browser.forget_cookies();
        self.variables.clear();
        self.state.clear();
    }

    /// The arrival that this step is for.
    pub fn arrival(&self) -> &Arrival {
        &self.arrival
    }

    /// The user's number, counted from 0, which `{{user}}` stands for.
    pub fn index(&self) -> u64 {
        self.arrival.user
    }

    /// The test, for findings and notes.
    pub fn test(&self) -> &Test {
        &self.lane.shared.test
    }

    /// This user's value of type `T`, which starts as its default.
    pub fn state<T: Default + 'static>(&mut self) -> &mut T {
        let index = self.state.iter().position(|state| state.is::<T>()).unwrap_or_else(|| {
            self.state.push(Box::new(T::default()));
            self.state.len() - 1
        });
        self.state[index].downcast_mut().expect("it was found by its type")
    }

    /// Sets what `{{var.NAME}}` stands for in this user's requests.
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.variables.retain(|(known, _)| known != name);
        self.variables.push((name.to_owned(), value.into()));
    }

    /// This arrival's value in a column of the load's data.
    pub fn data(&self, column: &str) -> Result<&str> {
        let Some(data) = &self.lane.shared.data else { refuse!("the load has no data file") };
        Ok(data.cell(self.arrival.row, data.column(column)?))
    }

    /// Sends a request with this user's cookies, and times it under its own name. A request that
    /// fails fails the step.
    pub async fn send(&mut self, request: impl Borrow<Request>) -> Result<Response> {
        let request = request.borrow();
        self.call(request, request.render(&self.scope())).await
    }

    /// The same, for a request that is rendered already.
    pub(super) async fn call(
        &mut self,
        request: &Request,
        rendered: Result<Rendered, Failure>,
    ) -> Result<Response> {
        let (series, first) = self.lane.series(request.name(), Kind::Call);
        if let (true, Ok(rendered)) = (first, &rendered) {
            rendered.secrets().for_each(crate::secrets::keep);
            request.make_lasting();
        }
        let began = self.lane.shared.now();
        self.call = Some((series, began));
        let result = self.exchange(request, rendered, true).await.map(|()| self.take_response());
        self.call = None;
        let traffic = self.browser.latest.traffic;
        let end = self.end_of(&traffic);
        let outcome = result.as_ref().map_or_else(|failure| failure.outcome, |_| Outcome::Ok);
        let (latency, wait, own) =
            (end.saturating_sub(began), traffic.wait, outcome == Outcome::Missed);
        self.lane.record(Sample {
            series,
            outcome,
            own,
            latency,
            wait,
            ..self.sample(&traffic, end)
        });
        self.traffic.sent += traffic.sent;
        self.traffic.received += traffic.received;
        self.traffic.wait += traffic.wait;
        result.map_err(|failure| {
            let failure = Failure { message: format!("{}: {failure}", request.name()), ..failure };
            self.failure.get_or_insert_with(|| failure.clone());
            failure.into()
        })
    }

    /// Records a timing of the user's own, which rules can name.
    pub fn record(&mut self, name: &str, time: Duration) {
        self.own_sample(name, Kind::Timing, |sample| Sample { latency: nanos(time), ..sample });
    }

    /// Records the time from the arrival's due time until now.
    pub fn record_since_due(&mut self, name: &str) {
        let lag = self.arrival.lag;
        self.own_sample(name, Kind::Timing, |s| Sample {
            latency: s.end.saturating_sub(s.due),
            lag,
            ..s
        });
    }

    /// Adds to a counter, which a rule such as `count>=100 for NAME` can name.
    pub fn count(&mut self, name: &str, count: u64) {
        self.own_sample(name, Kind::Counter, |sample| Sample { count, ..sample });
    }

    fn own_sample(&self, name: &str, kind: Kind, fill: impl FnOnce(Sample) -> Sample) {
        let sample = self.sample(&Traffic::default(), self.lane.shared.now());
        self.lane.record(fill(Sample { series: self.lane.series(name, kind).0, ..sample }));
    }

    /// The series of the step itself.
    #[inline]
    pub(super) fn series(&self) -> SeriesId {
        self.lane.shared.variants[usize::from(self.arrival.variant)].0
    }

    #[inline]
    pub(super) fn end_of(&self, traffic: &Traffic) -> u64 {
        since(self.arrival.start, traffic.ended.unwrap_or_else(Instant::now))
    }

    #[inline]
    pub(super) fn sample(&self, traffic: &Traffic, end: u64) -> Sample {
        Sample {
            due: self.arrival.at,
            segment: self.arrival.segment,
            end,
            count: 1,
            status: traffic.status,
            bytes_sent: traffic.sent.try_into().unwrap_or(u32::MAX),
            bytes_received: traffic.received,
            ..Sample::default()
        }
    }

    fn scope(&self) -> Scope<'_> {
        Scope {
            variables: &self.variables,
            ..Scope::of(&self.arrival, self.lane.shared.data.as_ref())
        }
    }

    /// The answer to the latest request.
    pub(crate) fn take_response(&mut self) -> Response {
        std::mem::take(&mut self.browser.latest.response)
    }

    /// Sends a request and judges its answer. Outside a call, it is the whole step. `read` keeps
    /// the answer's body and cookies.
    #[inline]
    pub(crate) async fn exchange(
        &mut self,
        request: &Request,
        rendered: Result<Rendered, Failure>,
        read: bool,
    ) -> Result<(), Failure> {
        if request.is_streamed() {
            self.browser.stopwatch = Some(Stopwatch::new(self, self.call.map(|(_, began)| began)));
        }
        self.browser.latest.traffic = Traffic::default();
        let rendered = rendered?;
        let query = request.results().map(|_| rendered.query(&self.arrival));
        let sent = if read || request.has_dpop() {
            self.browser.converse(request, rendered, read).await
        } else {
            self.browser.send(request, rendered, false).await
        };
        if self.call.is_none() {
            self.traffic = self.browser.latest.traffic;
        }
        sent?;
        self.judge(request, query)?;
        if !read {
            self.browser.latest.response.forget_headers();
        }
        Ok(())
    }

    fn judge(&mut self, request: &Request, query: Option<Query>) -> Result<(), Failure> {
        self.traffic.answer = self.browser.latest.traffic.received;
        if self.browser.latest.traffic.challenged {
            self.count("dpop-nonce-challenges", 1);
        }
        let judged = request.judge(&self.browser.latest.response).and_then(|()| {
            let Some((pointer, query)) = request.results().zip(query) else { return Ok(()) };
            let series = self.call.map_or_else(|| self.series(), |(series, _)| series);
            self.record_results(series, query, pointer.count(&self.browser.latest.response)?)
        });
        let Err(failure) = judged else { return Ok(()) };
        if !self.arrival.measured || !self.lane.wants_example(self.series(), failure.outcome) {
            return Err(failure);
        }
        let sent = request.render(&self.scope());
        let secrets = sent.iter().flat_map(Rendered::secrets).chain(self.browser.cookie_values());
        Err(self.browser.latest.response.explain(failure, secrets))
    }
}

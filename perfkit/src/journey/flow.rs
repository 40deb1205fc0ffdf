//! Requests that each user sends in order.

use crate::engine::Outline;
use crate::http::event_series;
use crate::template::Place;
use crate::{
    Arrival, Capture, Context, Data, Failure, Request, Result, Step, User, Variables, refuse,
};

/// Requests in order, with the user's cookies and the values captured from earlier responses. The
/// first failure ends a pass.
///
/// Each request has its own series, and the whole pass is timed from its due time as `flow`.
/// Unlike a closure, a flow is checked in full before any load.
///
/// ```
/// # let shop = perfkit::Endpoint::new("http://127.0.0.1:8080");
/// let flow = perfkit::Flow::new()
///     .then_capture(shop.post("/carts"), [("cart", "/id".parse()?)])
///     .then(shop.get("/carts/{{var.cart}}"));
/// # Ok::<(), perfkit::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Flow(Vec<(Request, Vec<(String, Capture)>)>);

const WHOLE: &str = "flow";

impl Flow {
    /// A flow with no requests yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a request.
    pub fn then(self, request: Request) -> Self {
        self.then_capture(request, [])
    }

    /// Adds a request whose response gives later ones these `{{var.NAME}}`s.
    pub fn then_capture<'a>(
        mut self,
        request: Request,
        captures: impl IntoIterator<Item = (&'a str, Capture)>,
    ) -> Self {
        let captures = captures.into_iter().map(|(name, capture)| (name.to_owned(), capture));
        self.0.push((request, captures.collect()));
        self
    }

    async fn pass(&self, user: &mut User) -> Result<()> {
        for (request, captures) in &self.0 {
            let response = user.send(request).await?;
            for (name, capture) in captures {
                user.set(name, capture.take(&response).with_context(|| request.name().to_owned())?);
            }
        }
        user.end_step_with(user.last_response);
        Ok(())
    }
}

impl Step for Flow {
    type Thread = ();
    type Prepared = ();

    async fn start_thread(&self) -> Result<()> {
        Ok(())
    }

    fn outline(&self, data: Option<&Data>) -> Result<Outline> {
        if self.0.is_empty() {
            refuse!("the flow has no requests");
        }
        let (mut captured, mut names, mut requests) = (Variables::default(), vec![], vec![]);
        for (number, (request, captures)) in (1..).zip(&self.0) {
            request.clone().bind(&captured).validate(Place::Step, data)?;
            let name = request.name();
            if name == WHOLE || name.is_empty() || crate::recorder::Names::is_reserved(name) {
                refuse!("a flow's request cannot be named `{name}`, which is perfkit's own series");
            }
            captures.iter().for_each(|(name, _)| captured.declare(name));
            names.push(name.to_owned());
            requests.push(format!("{number}. {request}"));
        }
        names.extend(event_series(self.0.iter().any(|(r, _)| r.is_streamed())));
        let variants = vec![(WHOLE.to_owned(), 1.0)];
        Ok(Outline { variants, requests, other_series: Some(names), ..Outline::default() })
    }

    fn prepare(&self, (): &(), _: &Arrival, _: Option<&Data>) {}

    async fn perform(&self, (): &(), (): (), user: &mut User) -> Result<(), Failure> {
        self.pass(user).await.map_err(Failure::from)
    }
}

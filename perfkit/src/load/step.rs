//! What a load runs for each arrival.

use super::{Arrival, Failure, IdPrefix, User};
use crate::report::record::Plan;
use crate::{Data, Result, Test, Tracker};

/// Something that a load can run: a [`Request`](crate::Request), a [`Mix`](crate::Mix),
/// [`Generated`](crate::Generated) requests, a [`Fanout`](crate::Fanout), a
/// [`Job`](crate::Job), or any `async |user: &mut User| -> Result<()>`.
pub trait Step: Send + Sync + 'static {
    #[doc(hidden)]
    type Prepared: 'static;

    /// Checks the step before any load, and says what it will record.
    #[doc(hidden)]
    fn outline(&self, data: Option<&Data>) -> Result<Outline>;

    /// Does what must be done before the load starts.
    #[doc(hidden)]
    fn set_up(&mut self, _: &Setup<'_>) -> impl Future<Output = Result<Option<Tracker>>> {
        async { Ok(None) }
    }

    /// Does the work that can be done before the due time.
    #[doc(hidden)]
    fn prepare(&self, arrival: &Arrival, data: Option<&Data>) -> Self::Prepared;

    /// Whether preparing takes longer than sending, as signing does.
    #[doc(hidden)]
    fn is_slow_to_prepare(&self) -> bool {
        false
    }

    #[doc(hidden)]
    fn perform(
        &self,
        prepared: Self::Prepared,
        user: &mut User,
    ) -> impl Future<Output = Result<(), Failure>>;
}

/// What is known of a step before it runs.
#[derive(Debug, Default)]
pub struct Outline {
    /// The name and weight of each kind of arrival. None stands for one, named by the load.
    pub(crate) variants: Vec<(String, f64)>,
    /// A line for each kind of request, without secrets.
    pub(crate) requests: Vec<String>,
    /// The other series that it records, if they are all known.
    pub(crate) other_series: Option<Vec<String>>,
    /// The most deliveries that one arrival is owed.
    pub(crate) audience: Option<u64>,
    /// The timeout that it needs, where the load sets none.
    pub(crate) timeout: Option<std::time::Duration>,
}

/// What a step may use to set itself up.
pub struct Setup<'a> {
    pub(crate) test: &'a Test,
    pub(crate) plan: &'a Plan,
    pub(crate) data: Option<&'a Data>,
    pub(crate) prefix: IdPrefix,
}

impl<F: AsyncFn(&mut User) -> Result<()> + Send + Sync + 'static> Step for F {
    type Prepared = ();

    fn outline(&self, _: Option<&Data>) -> Result<Outline> {
        Ok(Outline::default())
    }

    fn prepare(&self, _: &Arrival, _: Option<&Data>) {}

    async fn perform(&self, (): (), user: &mut User) -> Result<(), Failure> {
        self(user).await.map_err(Failure::of_step)
    }
}

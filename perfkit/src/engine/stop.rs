//! The signal that winds a test or a load down.

use tokio::sync::watch;

/// How far something has been told to wind down. It never goes back to an earlier stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    #[default]
    Running,
    /// Nothing more is to start.
    Stopping,
    /// What is still in flight is to be given up.
    Ended,
}

#[derive(Clone, Default)]
pub(crate) struct StopSignal(watch::Sender<Stage>);

impl StopSignal {
    pub fn advance(&self, to: Stage) {
        self.0.send_modify(|stage| *stage = to.max(*stage));
    }

    pub fn is_stopping(&self) -> bool {
        self.has_reached(Stage::Stopping)
    }

    pub fn has_reached(&self, stage: Stage) -> bool {
        *self.0.borrow() >= stage
    }

    pub async fn until(&self, stage: Stage) {
        let _ = self.0.subscribe().wait_for(|reached| *reached >= stage).await;
    }
}

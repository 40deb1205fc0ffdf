//! How the server is started: once to be seeded, and again to be measured.

use agentwire::{launch, path};
use perfkit::{Database, Server};

const RAISED_LIMITS: &str = "ratelimit.create=6000000/min:100000 \
    ratelimit.message=6000000/min:100000 ratelimit.trigger=6000000/min:100000 \
    ratelimit.agent_runtime=6000000/min:100000";

/// A server that speaks the protocol.
#[derive(Clone)]
pub struct Launch {
    /// Its command. It is given the variables of [`agentwire::launch`].
    pub server: Server,
    /// Settings, other than limits, that the measured server takes in place of its defaults.
    pub settings: Option<String>,
}

impl Launch {
    pub(crate) fn for_seeding(&self, database: &Database) -> Server {
        self.with(database, RAISED_LIMITS, "")
    }

    pub(crate) fn for_measuring(&self, database: &Database, fault: Option<&str>) -> Server {
        self.with(database, self.settings.as_deref().unwrap_or(""), fault.unwrap_or(""))
    }

    /// Every variable is set, even to nothing, so that none is inherited from the test's shell.
    fn with(&self, database: &Database, settings: &str, fault: &str) -> Server {
        let server = self.server.clone().ready_at(path::READY);
        server
            .env(launch::PORT, "{port}")
            .env(launch::DATABASE_URL, database.url())
            .env(launch::SETTINGS, settings)
            .env(launch::FAULT, fault)
    }
}

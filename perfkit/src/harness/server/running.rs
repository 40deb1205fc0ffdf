//! A server that is ready.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::spec::{Origin, PORTS};
use super::{Process, Server, await_ready};
use crate::report::milestone::SERVER_CPUS;
use crate::sys::memory::MemoryMeter;
use crate::{Context, Endpoint, Result, Test, lock, refuse};

/// A server that is ready for requests, which it makes as an [`Endpoint`]. Cloning is cheap.
///
/// A server that the test started runs until it is stopped or the test ends. If it dies before
/// that, the test fails with the end of its log.
#[derive(Clone)]
pub struct Running(Arc<Inner>);

struct Inner {
    test: Test,
    endpoint: Endpoint,
    name: String,
    ports: [u16; PORTS],
    dir: PathBuf,
    /// The process, and how long it took to be ready.
    current: Mutex<(Option<Arc<Process>>, Duration)>,
}

pub(crate) fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let (mut ports, mut held) = ([0; N], Vec::new());
    for port in &mut ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}

impl Running {
    pub(crate) async fn start(test: &Test, server: Server) -> Result<Self> {
        let (ports, name, dir) = match server.origin {
            Origin::Program(_) => (free_ports()?, test.next_server_name(), test.scratch()?),
            Origin::Url(_) => Default::default(),
        };
        let endpoint = server.endpoint(ports[0]);
        endpoint.validate()?;
        let running = Self(Arc::new(Inner {
            test: test.clone(),
            endpoint,
            name,
            ports,
            dir,
            current: Mutex::default(),
        }));
        running.launch(server).await?;
        Ok(running)
    }

    async fn launch(&self, server: Server) -> Result<()> {
        let Inner { test, name, ports, dir, .. } = &*self.0;
        let (limit, began) = (server.ready_within.clone()?, Instant::now());
        let process = match &server.origin {
            Origin::Program(program) => {
                test.phase(&format!("starting the {name}"));
                Some(test.spawn(name, server.command(program, *ports, dir)?, false)?)
            }
            Origin::Url(_) => None,
        };
        let probe = async || match &server.ready_at {
            Some(path) => self.get(path).fetch().await.map(drop),
            None => self.accepts_connections().await,
        };
        await_ready(test, process.as_deref(), limit, probe).await?;
        if let Some(process) = &process {
            test.watch(process);
            test.fact(SERVER_CPUS, process.cpus);
        }
        *lock(&self.0.current) = (process, began.elapsed());
        Ok(())
    }

    /// Stops the server, and starts it again with other settings, on the same ports.
    pub async fn restart(&self, server: Server) -> Result<()> {
        if self.0.name.is_empty() || matches!(server.origin, Origin::Url(_)) {
            refuse!("only a server that the test started can be restarted");
        }
        self.stop().await?;
        self.launch(server).await
    }

    /// Stops the server with SIGTERM or, after 3 s, SIGKILL.
    pub async fn stop(&self) -> Result<()> {
        self.end(false).await
    }

    /// Ends the server at once with SIGKILL, as a crash would. That alone does not fail the test.
    pub async fn kill(&self) -> Result<()> {
        self.end(true).await
    }

    async fn end(&self, at_once: bool) -> Result<()> {
        let Some(process) = lock(&self.0.current).0.take() else { return Ok(()) };
        self.0.test.notice_deaths();
        Ok(tokio::task::spawn_blocking(move || process.stop(at_once)).await?)
    }

    /// The time from its last start until it was ready.
    pub fn ready_after(&self) -> Duration {
        lock(&self.0.current).1
    }

    /// The memory of its whole process tree now, in bytes. Pages that its processes share count once.
    pub fn memory(&self) -> Result<u64> {
        let tree = lock(&self.0.current).0.as_ref().map(|process| process.tree);
        Ok(tree
            .and_then(|tree| tree.usage(&mut MemoryMeter::default()))
            .context("the test has no running process for this server")?
            .1)
    }

    /// What `{port}`, `{port2}`, `{port3}` and `{port4}` stand for.
    pub fn ports(&self) -> [u16; PORTS] {
        self.0.ports
    }
}

impl Deref for Running {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.0.endpoint
    }
}

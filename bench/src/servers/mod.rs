//! The servers that take the load, and count it. Each trial has a new one.

pub mod hub;
pub mod nginx;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use crate::process::Process;
use crate::rig::{Cores, Rig};

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Server {
    process: Process,
    port: u16,
    kind: Kind,
}

enum Kind {
    /// nginx counts the driver's questions with all other requests.
    Nginx {
        tls_port: u16,
        asked: u64,
    },
    Hub,
}

/// What a server has seen of the generator.
#[derive(Clone, Copy)]
pub struct Counts {
    /// Connections open at nginx, or subscribers at the hub.
    pub connections: u64,
    /// Requests answered by nginx, or frames sent by the hub.
    pub work: u64,
}

impl Server {
    pub fn nginx(rig: &Rig) -> Result<Self> {
        let [port, tls_port] = free_ports()?;
        let mut command = rig.pinned(Cores::Server, &rig.nginx);
        command.args(["-p", ".", "-c", "nginx.conf"]);
        let process =
            Process::start(command, &[("nginx.conf", nginx::conf(rig, port, tls_port)?)])?;
        Self { process, port, kind: Kind::Nginx { tls_port, asked: 0 } }.ready()
    }

    pub fn broadcasting(rig: &Rig) -> Result<Self> {
        Self::hub(rig, &[])
    }

    pub fn stamping(rig: &Rig) -> Result<Self> {
        Self::hub(rig, &["--spin"])
    }

    fn hub(rig: &Rig, flags: &[&str]) -> Result<Self> {
        let [port] = free_ports()?;
        let mut command = rig.pinned(Cores::Server, std::env::current_exe()?);
        command.args(["hub", &port.to_string()]).args(flags);
        Self { process: Process::start(command, &[])?, port, kind: Kind::Hub }.ready()
    }

    fn ready(mut self) -> Result<Self> {
        let began = Instant::now();
        while self.counts().is_err() {
            let hopeful = !self.process.has_ended()? && began.elapsed() < PATIENCE;
            ensure!(hopeful, "the server did not start: {}", self.process.last_words());
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(self)
    }

    pub fn url(&self, scheme: &str, path: &str) -> String {
        let port = match self.kind {
            Kind::Nginx { tls_port, .. } if scheme == "https" => tls_port,
            _ => self.port,
        };
        format!("{scheme}://127.0.0.1:{port}{path}")
    }

    pub fn counts(&mut self) -> Result<Counts> {
        let numbers = self.numbers("/counts")?;
        match (&mut self.kind, &numbers[..]) {
            (Kind::Nginx { asked, .. }, [open, _, _, requests, ..]) => {
                *asked += 1;
                Ok(Counts { connections: open - 1, work: requests - *asked })
            }
            (Kind::Hub, &[connections, work]) => Ok(Counts { connections, work }),
            _ => bail!("the server gave {numbers:?} as its counts"),
        }
    }

    /// When each request reached the hub, in nanoseconds on the monotonic clock.
    pub fn stamps(&self) -> Result<Vec<u64>> {
        self.numbers("/stamps")
    }

    /// The whole numbers in a page.
    fn numbers(&self, path: &str) -> Result<Vec<u64>> {
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        let mut answer = String::new();
        socket.read_to_string(&mut answer)?;
        let (_, body) = answer.split_once("\r\n\r\n").unwrap_or_default();
        Ok(body.split_whitespace().flat_map(str::parse).collect())
    }
}

fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let (mut ports, mut held) = ([0; N], Vec::new());
    for port in &mut ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}

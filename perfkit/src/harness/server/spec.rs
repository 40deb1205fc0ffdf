//! How to start a server.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::report::units::IntoDuration;
use crate::{Endpoint, Result, SelfSigned, Trust, report, secrets};

/// The ports that a server is given: `{port}`, `{port2}`, `{port3}` and `{port4}`.
pub(super) const PORTS: usize = 4;

/// A server to start, or one that is already running. [`Test::start`](crate::Test::start) takes it.
///
/// In arguments, variables and files, `{port}` stands for a free port, on which the server must
/// listen at 127.0.0.1; `{port2}` to `{port4}` for further ones; and `{dir}` for an empty folder
/// that is removed after the test. All stay the same over a restart.
#[derive(Clone)]
#[must_use]
pub struct Server {
    pub(super) origin: Origin,
    args: Vec<String>,
    env: Vec<(String, String)>,
    files: Vec<(String, String)>,
    pub(super) ready_at: Option<String>,
    pub(super) ready_within: report::Result<Duration>,
    pub(super) trust: Option<Trust>,
}

#[derive(Clone)]
pub(super) enum Origin {
    Program(OsString),
    Url(String),
}

impl Server {
    fn of(origin: Origin) -> Self {
        let ready_within = Ok(Duration::from_secs(30));
        Self {
            origin,
            args: Vec::new(),
            env: Vec::new(),
            files: Vec::new(),
            ready_at: None,
            ready_within,
            trust: None,
        }
    }

    /// A program to start. It must stay in the foreground.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self::of(Origin::Program(program.into()))
    }

    /// A server that is already running at this base URL.
    pub fn at(url: &str) -> Self {
        Self::of(Origin::Url(url.to_owned()))
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl Into<String>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable. The server also inherits the test's.
    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.push((name.to_owned(), value.into()));
        self
    }

    /// Writes a file, such as a configuration, into `{dir}` before each start.
    pub fn file(mut self, name: &str, contents: impl Into<String>) -> Self {
        self.files.push((name.to_owned(), contents.into()));
        self
    }

    /// The server is ready once this path answers 2xx. Without one, it is ready once its port
    /// takes a connection.
    pub fn ready_at(self, path: &str) -> Self {
        Self { ready_at: Some(path.to_owned()), ..self }
    }

    /// How long the server may take to be ready. 30 s by default.
    pub fn ready_within(self, limit: impl IntoDuration) -> Self {
        Self { ready_within: limit.into_duration(), ..self }
    }

    /// The server speaks TLS, with a certificate that these authorities signed: for `localhost`,
    /// if the test starts it.
    pub fn trust(self, trust: &Trust) -> Self {
        Self { trust: Some(trust.clone()), ..self }
    }

    /// The server speaks TLS, with a new certificate for `localhost` that only this test trusts.
    /// It finds that in `{dir}/cert.pem`, and the key in `{dir}/key.pem`.
    pub fn self_signed(self) -> Result<Self> {
        let SelfSigned { certificate, key } = SelfSigned::new("localhost")?;
        Ok(self
            .trust(&Trust::pem(&certificate)?)
            .file("cert.pem", certificate)
            .file("key.pem", key))
    }

    pub(super) fn endpoint(&self, port: u16) -> Endpoint {
        let endpoint = match (&self.origin, &self.trust) {
            (Origin::Url(url), _) => Endpoint::new(url),
            (_, Some(_)) => Endpoint::new(&format!("https://localhost:{port}")),
            (_, None) => Endpoint::new(&format!("http://127.0.0.1:{port}")),
        };
        self.trust
            .iter()
            .fold(endpoint, |endpoint, trust| endpoint.with(|request| request.trust(trust)))
    }

    /// Writes the files, and gives the command.
    pub(super) fn command(
        &self,
        program: &OsString,
        ports: [u16; PORTS],
        dir: &Path,
    ) -> Result<Command> {
        let fill = |text: &str| {
            let text = text
                .replace("{port}", &ports[0].to_string())
                .replace("{dir}", &dir.to_string_lossy());
            (2..).zip(&ports[1..]).fold(text, |text, (n, port)| {
                text.replace(&format!("{{port{n}}}"), &port.to_string())
            })
        };
        for (name, contents) in &self.files {
            let path = dir.join(name);
            std::fs::write(&path, fill(contents)).map_err(report::Error::at(&path))?;
        }
        let mut command = Command::new(program);
        command.args(self.args.iter().map(|arg| fill(arg)));
        for (name, value) in &self.env {
            secrets::keep_variable(name, value);
            command.env(name, fill(value));
        }
        Ok(command)
    }
}

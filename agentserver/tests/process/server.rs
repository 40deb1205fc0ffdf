//! Starts the server's binary on a database of its own.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use agentwire::launch;
use tempfile::TempDir;

pub struct Server {
    pub origin: String,
    pub process: Child,
    folder: TempDir,
}

pub fn command(folder: &TempDir, settings: &str) -> Command {
    let url = format!("sqlite://{}/chat.db?mode=rwc", folder.path().display());
    let mut command = Command::new(env!("CARGO_BIN_EXE_agentserver"));
    command.env_clear().env(launch::DATABASE_URL, url).env(launch::SETTINGS, settings);
    command
}

fn spawn(folder: &TempDir, settings: &str) -> (String, Child) {
    let mut process = command(folder, settings).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (line.strip_prefix("listening on ").unwrap().to_owned(), process)
}

impl Server {
    pub fn start(settings: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let (origin, process) = spawn(&folder, settings);
        Self { origin, process, folder }
    }

    pub fn kill_and_restart(&mut self) {
        self.kill();
        (self.origin, self.process) = spawn(&self.folder, "");
    }

    fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

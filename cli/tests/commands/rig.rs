//! Runs the binary in a folder of its own, beside a server.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::shop::Shop;

pub struct Rig {
    pub shop: Shop,
    pub dir: TempDir,
}

impl Rig {
    pub fn new() -> Self {
        Self { shop: Shop::open(), dir: tempfile::tempdir().unwrap() }
    }

    /// Writes a file, in which `SHOP` stands for the server's address.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replace("SHOP", &self.shop.address)).unwrap();
    }

    /// `perfkit` with these words, which single quotes may group. `SHOP` is as in a file.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_perfkit"));
        for (index, part) in line.replace("SHOP", &self.shop.address).split('\'').enumerate() {
            match index % 2 {
                0 => command.args(part.split_whitespace()),
                _ => command.arg(part),
            };
        }
        command.current_dir(&self.dir).env_remove("CARGO_TARGET_DIR");
        command.env("FROM_ENV", "planted-in-env").stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Starts it with its run in `out`. `through` is a program that executes it, such as `nice`.
    pub fn start(&self, through: &str, line: &str) -> Child {
        let perfkit = self.command(&format!("{line} --out out"));
        let mut command = Command::new("env");
        command
            .args(through.split_whitespace())
            .arg(perfkit.get_program())
            .args(perfkit.get_args());
        command.current_dir(&self.dir).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.spawn().unwrap()
    }

    /// Waits for what `start` started, and demands that it ends with a report.
    #[track_caller]
    pub fn finish(&self, child: Child) -> Ended {
        let output = child.wait_with_output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1 | 3)), "{}\n{printed}", output.status);
        Ended { test: self.run("out")["tests"][0].take(), printed }
    }

    /// Runs it, demands this exit code and text, and gives all that it printed.
    #[track_caller]
    pub fn expect(&self, line: &str, code: i32, text: &str) -> String {
        let output = self.command(line).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let found = (output.status.code(), printed.contains(text));
        assert_eq!(found, (Some(code), true), "wanted `{text}` from {line}\n{printed}");
        printed
    }

    pub fn files(&self) -> Vec<PathBuf> {
        fn under(path: &Path) -> Vec<PathBuf> {
            match fs::read_dir(path) {
                Ok(entries) => entries.flat_map(|entry| under(&entry.unwrap().path())).collect(),
                Err(_) => vec![path.to_owned()],
            }
        }
        under(self.dir.path())
    }

    /// The `run.json` of the run in this folder.
    pub fn run(&self, out: &str) -> Value {
        serde_json::from_slice(&fs::read(self.dir.path().join(out).join("run.json")).unwrap())
            .unwrap()
    }

    /// A count in a series of that run's test.
    #[track_caller]
    pub fn count(&self, out: &str, series: &str, field: &str) -> u64 {
        self.run(out)["tests"][0]["series"][series][field].as_u64().unwrap()
    }

    /// Demands that nothing `planted` was printed, or stored under `out`.
    #[track_caller]
    pub fn assert_discreet(&self, printed: &str, out: &str) {
        assert!(!printed.contains("planted"), "{printed}");
        let mut stored = self.files();
        stored.retain(|file| file.starts_with(self.dir.path().join(out)));
        assert!(!stored.is_empty());
        for file in stored {
            let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
            assert!(!text.contains("planted"), "{} holds a secret", file.display());
        }
    }
}

/// A run that has ended: its test's entry in `run.json`, and all that it printed.
pub struct Ended {
    pub test: Value,
    pub printed: String,
}

impl Ended {
    #[track_caller]
    pub fn figure(&self, series: &str, field: &str) -> f64 {
        let figure = self.test["series"][series][field].as_f64();
        figure.unwrap_or_else(|| panic!("{series} has no {field}\n{}", self.printed))
    }

    /// Demands a pass or an invalid run, in which something succeeded.
    #[track_caller]
    pub fn assert_server_not_blamed(&self) {
        assert!(self.test["verdict"] != "fail", "{}", self.printed);
        assert!(self.figure("all", "ok") > 0.0, "{}", self.printed);
    }

    /// Demands a reason with this code that is the server's doing.
    #[track_caller]
    pub fn assert_server_blamed(&self, code: &str) {
        let reasons = self.test["reasons"].as_array().unwrap();
        let blamed = reasons.iter().any(|r| r["code"] == code && r["blame"] == "server");
        assert!(blamed, "the server is not blamed for {code}\n{}", self.printed);
    }
}

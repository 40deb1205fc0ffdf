//! Keeps a server's output with the run, without its secrets and within a cap.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::report::text::printable;
use crate::{lock, redact, sent_words};

const MAX_LOG: u64 = 16 << 20;
const LONGEST_LINE: u64 = 8 << 10;
const TAIL_LINES: usize = 20;

pub(super) struct Log {
    /// The last lines as they came. They are masked when read, so that a flood costs little.
    tail: Arc<Mutex<VecDeque<Vec<u8>>>>,
    copier: JoinHandle<()>,
}

fn clean(line: &[u8]) -> String {
    printable(
        &sent_words::mask(&redact(String::from_utf8_lossy(line).trim_end())).replace('\t', "    "),
    )
}

impl Log {
    /// Appends what comes through the pipe to a file.
    pub fn keep(output: PipeReader, path: &Path) -> io::Result<Self> {
        sent_words::want();
        let file = File::options().create(true).append(true).open(path)?;
        let tail = Arc::<Mutex<VecDeque<_>>>::default();
        let kept = tail.clone();
        let copier = std::thread::Builder::new()
            .name("log".into())
            .spawn(move || copy(output, file, &kept))?;
        Ok(Self { tail, copier })
    }

    /// Waits a moment for the last lines of a process that has ended.
    pub fn settle(&self) {
        let began = Instant::now();
        while !self.copier.is_finished() && began.elapsed() < Duration::from_millis(300) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn tail(&self) -> String {
        let lines: Vec<_> = lock(&self.tail)
            .iter()
            .map(|line| clean(line).chars().take(300).collect::<String>())
            .collect();
        if lines.is_empty() {
            "its log is empty".to_owned()
        } else {
            format!("the end of its log:\n{}", lines.join("\n"))
        }
    }
}

/// Reads to the end whatever happens to the file, since a full pipe would stall the server.
fn copy(output: PipeReader, mut file: File, tail: &Mutex<VecDeque<Vec<u8>>>) {
    let mut output = BufReader::with_capacity(64 << 10, output);
    let mut size = file.metadata().map_or(0, |file| file.len());
    let mut line = Vec::new();
    while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|read| read > 0)
    {
        if line.len() as u64 == LONGEST_LINE && !line.ends_with(b"\n") {
            // Cut between words, since half a secret would not be recognised.
            line.truncate(line.iter().rposition(|byte| b" \",".contains(byte)).unwrap_or(0));
            line.extend("…".bytes());
            let _ = output.skip_until(b'\n');
        }
        if size < MAX_LOG {
            let text = clean(&line) + "\n";
            size += text.len() as u64;
            let _ = file.write_all(text.as_bytes());
        }
        let mut tail = lock(tail);
        let spare = if tail.len() == TAIL_LINES { tail.pop_front() } else { None };
        tail.push_back(std::mem::replace(&mut line, spare.unwrap_or_default()));
        line.clear();
    }
    if size >= MAX_LOG {
        let last: Vec<_> = lock(tail).iter().map(|line| clean(line)).collect();
        let _ = writeln!(
            file,
            "[cut at {} MiB; its last lines follow]\n{}",
            MAX_LOG >> 20,
            last.join("\n")
        );
    }
}

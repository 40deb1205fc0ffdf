//! Appends to a journal, and keeps in memory what a full disk will not take yet.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::{Duration, Instant};

/// The test is stopped when the disk has taken nothing for this long, or this much is waiting.
const PATIENCE: Duration = Duration::from_secs(20);
const MAX_WAITING: usize = 64 << 20;

pub(super) struct JournalFile<W> {
    file: W,
    waiting: VecDeque<u8>,
    /// While bytes are waiting: since when, and why.
    failure: Option<(Instant, io::Error)>,
}

impl<W: Write> JournalFile<W> {
    pub fn new(file: W) -> Self {
        Self { file, waiting: VecDeque::new(), failure: None }
    }

    pub fn append(&mut self, line: &str) {
        self.waiting.extend(line.as_bytes());
        self.waiting.push_back(b'\n');
        self.flush();
    }

    /// Writes what is waiting, from the very byte at which the last write stopped.
    fn flush(&mut self) {
        while !self.waiting.is_empty() {
            let cause = match self.file.write(self.waiting.as_slices().0) {
                Ok(0) => io::ErrorKind::WriteZero.into(),
                Ok(written) => {
                    self.waiting.drain(..written);
                    continue;
                }
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                Err(cause) => cause,
            };
            self.failure.get_or_insert((Instant::now(), cause));
            return;
        }
        self.failure = None;
        // This moves the start back to the front, so that the next line is one write.
        self.waiting.clear();
    }

    /// Why some of the journal is not on disk, if it is not.
    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.as_ref().map(|(_, cause)| cause)
    }

    /// The same, once it has gone on for too long.
    pub fn lasting_failure(&self, now: Instant) -> Option<&io::Error> {
        let (since, cause) = self.failure.as_ref()?;
        (now >= *since + PATIENCE || self.waiting.len() > MAX_WAITING).then_some(cause)
    }

    /// Writes all that is left. If it `may_wait`, the disk has the rest of its time to take it.
    pub fn close(mut self, may_wait: bool) -> io::Result<()> {
        while may_wait && self.failure.is_some() && self.lasting_failure(Instant::now()).is_none() {
            std::thread::sleep(Duration::from_millis(100));
            self.flush();
        }
        self.failure.map_or(Ok(()), |(_, cause)| Err(cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes bytes while it has room, and makes room after it has refused so many writes.
    struct Disk {
        stored: Vec<u8>,
        room: usize,
        refusals: usize,
    }

    impl Write for Disk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            if self.room == 0 {
                self.refusals -= 1;
                self.room = if self.refusals == 0 { usize::MAX } else { 0 };
                return Err(io::ErrorKind::StorageFull.into());
            }
            let taken = bytes.len().min(self.room);
            self.room -= taken;
            self.stored.write(&bytes[..taken])
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn nothing_is_lost_when_the_disk_fills_in_the_middle_of_a_line() {
        for refusals in 1..=4 {
            let mut disk = Disk { stored: Vec::new(), room: 6, refusals };
            let mut journal = JournalFile::new(&mut disk);
            ["one", "two", "three", "four"].iter().for_each(|line| journal.append(line));
            journal.close(true).unwrap();
            assert_eq!(disk.stored, b"one\ntwo\nthree\nfour\n");
        }
    }

    #[test]
    fn a_disk_that_stays_full_is_reported() {
        let mut journal = JournalFile::new(Disk { stored: Vec::new(), room: 0, refusals: 100 });
        let before = Instant::now();
        journal.append("one");
        assert!(journal.failure().is_some() && journal.lasting_failure(before).is_none());
        assert!(journal.lasting_failure(Instant::now() + PATIENCE).is_some());
        assert_eq!(journal.close(false).unwrap_err().kind(), io::ErrorKind::StorageFull);
    }
}

//! Deciding which chunk is the last of its file.

use crate::cli::options::Every;

#[derive(Default)]
pub struct Rotation {
    max_bytes: Option<u64>,
    period_us: Option<i64>,
    /// How many files are finished.
    pub part: u64,
    file_start_us: i64,
    file_bytes: u64,
    /// A chunk's size is known only once it is sealed, so the one before it has to serve.
    expected_bytes: u64,
}

impl Rotation {
    pub fn new(every: Option<Every>, keep_bytes: Option<u64>, start_us: i64) -> Self {
        // Only whole files are deleted, so none may be more than half of what is kept.
        let half = keep_bytes.map(|keep| keep / 2);
        let (max_bytes, period_us) = match every {
            Some(Every::Bytes(bytes)) => (Some(bytes.min(half.unwrap_or(bytes))), None),
            Some(Every::Micros(us)) => (half, Some(us)),
            None => (keep_bytes.map(|keep| keep / 8), None),
        };
        Rotation { max_bytes, period_us, file_start_us: start_us, ..Rotation::default() }
    }

    /// Whether the chunk that is about to be sealed should end its file.
    pub fn is_due(&self, now_us: i64) -> bool {
        self.max_bytes.is_some_and(|max| self.file_bytes + 2 * self.expected_bytes > max)
            || self.period_us.is_some_and(|period_us| now_us - self.file_start_us >= period_us)
    }

    pub fn count(&mut self, chunk_bytes: usize) {
        self.expected_bytes = chunk_bytes as u64;
        self.file_bytes += self.expected_bytes;
    }

    pub fn start_next(&mut self, now_us: i64) {
        let late_us =
            self.period_us.map_or(0, |period_us| (now_us - self.file_start_us) % period_us);
        self.file_start_us = now_us - late_us;
        self.file_bytes = 0;
        self.part += 1;
    }
}

//! Deciding which chunk is the last of its file.

/// The size or age at which the next file starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RotationLimit {
    Bytes(u64),
    Micros(i64),
}

#[derive(Default)]
pub struct RotationSchedule {
    max_bytes: Option<u64>,
    period_us: Option<i64>,
    /// The index of the current file, which is the number of finished files.
    pub file_index: u64,
    file_start_us: i64,
    file_bytes: u64,
    /// A chunk's size is known only once it is sealed, so the previous chunk's size is the
    /// estimate.
    expected_bytes: u64,
}

impl RotationSchedule {
    pub fn new(every: Option<RotationLimit>, keep_bytes: Option<u64>, start_us: i64) -> Self {
        // Only whole files are deleted, so no file may exceed half of the `--keep` limit.
        let half = keep_bytes.map(|keep| keep / 2);
        let (max_bytes, period_us) = match every {
            Some(RotationLimit::Bytes(bytes)) => (Some(bytes.min(half.unwrap_or(bytes))), None),
            Some(RotationLimit::Micros(us)) => (half, Some(us)),
            None => (keep_bytes.map(|keep| keep / 8), None),
        };
        RotationSchedule {
            max_bytes,
            period_us,
            file_start_us: start_us,
            ..RotationSchedule::default()
        }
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
        self.file_index += 1;
    }
}

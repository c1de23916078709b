//! Which branches a case took. They are counted only in a build by `fuzz/instrument`.

#![allow(unsafe_code, reason = "the counters are the compiler's, and reach us through C")]

use std::slice;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// One for each branch in the workspace's code.
static COUNTERS: OnceLock<&[AtomicU8]> = OnceLock::new();

/// LLVM's SanitizerCoverage calls this before `main`.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_cov_8bit_counters_init(start: *const AtomicU8, end: *const AtomicU8) {
    // SAFETY: they bound a writable section of the program, which stays for as long as it runs.
    COUNTERS.get_or_init(|| unsafe { slice::from_raw_parts(start, end.addr() - start.addr()) });
}

pub struct Coverage {
    counters: &'static [AtomicU8],
    /// For each branch, a bit for each power of two that its count has reached in some case.
    seen: Vec<u8>,
}

impl Coverage {
    pub fn new() -> Self {
        let counters = COUNTERS.get().copied().unwrap_or_default();
        Coverage { counters, seen: vec![0; counters.len()] }
    }

    /// Whether anything new has happened since the last call.
    pub fn has_grown(&mut self) -> bool {
        let mut has_grown = false;
        for (counter, seen) in self.counters.iter().zip(&mut self.seen) {
            if let Some(power) = counter.load(Relaxed).checked_ilog2() {
                counter.store(0, Relaxed);
                has_grown |= *seen & 1 << power == 0;
                *seen |= 1 << power;
            }
        }
        has_grown
    }

    pub fn branches(&self) -> usize {
        self.seen.iter().filter(|&&seen| seen != 0).count()
    }
}

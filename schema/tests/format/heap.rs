//! Counts each thread's use of the heap, so that tests can run side by side.
//! What zstd allocates, in C, is not seen.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub allocations: usize,
    pub held_bytes: isize,
    pub peak_bytes: isize,
}

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(Usage { allocations: 0, held_bytes: 0, peak_bytes: 0 }) };
}

pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Usage) {
    USAGE.take();
    (work(), USAGE.get())
}

fn note(allocations: usize, bytes: isize) {
    let mut usage = USAGE.get();
    usage.allocations += allocations;
    usage.held_bytes += bytes;
    usage.peak_bytes = usage.peak_bytes.max(usage.held_bytes);
    USAGE.set(usage);
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(1, layout.size() as isize);
        // SAFETY: our caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        note(0, -(layout.size() as isize));
        // SAFETY: the pointer came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

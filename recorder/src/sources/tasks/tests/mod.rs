//! Tests of the process tree against a scripted kernel and clock. A tick is 10 ms.

mod children;
mod discovery;
mod fallbacks;
mod open_files;
mod orphans;
mod random;
mod recording;
mod scripted;
mod stat_schedule;
mod threads;
mod waits;

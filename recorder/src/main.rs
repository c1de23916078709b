//! `tacho-record` samples a process tree, the system and the board into a capture.

mod kernel_file;
mod messages;
mod source;

fn main() {}

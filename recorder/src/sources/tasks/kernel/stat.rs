//! Parses the `stat` file of a process or a thread.

use std::ops::Deref;

use crate::sources::tasks::Pid;

const PF_EXITING: u64 = 0x4;
const PF_KTHREAD: u64 = 0x20_0000;

/// The name of a process or a thread, stored inline so that parsing it does not allocate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskName {
    bytes: [u8; TaskName::MAX_BYTES],
    length: u8,
}

impl TaskName {
    /// A program's name has at most 15 bytes, but a kernel thread's can have this many.
    const MAX_BYTES: usize = 63;

    fn new(text: &[u8]) -> Self {
        let length = text.len().min(TaskName::MAX_BYTES);
        let mut bytes = [0; TaskName::MAX_BYTES];
        bytes[..length].copy_from_slice(&text[..length]);
        TaskName { bytes, length: length as u8 }
    }
}

impl Deref for TaskName {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}

/// The CPU time and page faults in a `stat` file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StatCounters {
    pub user_ticks: i64,
    pub system_ticks: i64,
    pub minor_faults: i64,
    pub major_faults: i64,
}

impl StatCounters {
    pub fn ticks(&self) -> i64 {
        self.user_ticks.saturating_add(self.system_ticks)
    }

    pub fn faults(&self) -> i64 {
        self.minor_faults.saturating_add(self.major_faults)
    }
}

/// The fields of a `stat` file that the recorder uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskStat {
    pub name: TaskName,
    pub state: u8,
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    pub own: StatCounters,
    /// The usage of the children that the process has reaped, including their reaped descendants.
    pub children: StatCounters,
    pub threads: i64,
    pub start_ticks: i64,
    /// The size of the address space.
    pub size_kib: i64,
    pub rss_pages: Option<i64>,
    /// The start address of the stack, which changes on exec.
    pub stack: u64,
    pub core: Option<i64>,
    /// The exit status, as `wait` returns it. The kernel shows 0 to readers who lack permission.
    pub wait_status: Option<i32>,
    pub ignores_sigchld: bool,
    /// Whether the recorder lacks permission to trace the task, which `wchan` also requires.
    pub is_restricted: bool,
    pub is_exiting: bool,
    pub is_kernel_thread: bool,
}

/// The unsigned numbers after a task's name, by their numbers in proc_pid_stat(5).
struct NumericFields {
    values: [u64; Self::END],
    /// Each field that is such a number has its bit set.
    valid: u64,
}

impl NumericFields {
    const FIRST: usize = 3;
    const END: usize = 53;

    /// One loop over the bytes touches far less code than splitting the words and parsing each.
    fn parse(text: &[u8]) -> Self {
        let mut fields = NumericFields { values: [0; Self::END], valid: 0 };
        let (mut field, mut is_in_word) = (Self::FIRST - 1, false);
        for byte in text {
            let was_in_word = std::mem::replace(&mut is_in_word, !byte.is_ascii_whitespace());
            if !is_in_word {
                continue;
            }
            field += usize::from(!was_in_word);
            let Some(value) = fields.values.get_mut(field) else { break };
            fields.valid |= u64::from(!was_in_word) << field;
            let digit = char::from(*byte).to_digit(10);
            match digit.and_then(|digit| value.checked_mul(10)?.checked_add(digit.into())) {
                Some(longer) => *value = longer,
                None => fields.valid &= !(1 << field),
            }
        }
        fields
    }

    fn get(&self, field: usize) -> Option<u64> {
        (self.valid & 1 << field != 0).then_some(self.values[field])
    }
}

impl TaskStat {
    /// Parses a line. All fields up to the start time are required, because that identifies the
    /// task.
    pub fn parse(text: &[u8]) -> Option<Self> {
        // The name may contain any byte, but no later field contains a parenthesis.
        let close = text.iter().rposition(|&byte| byte == b')')?;
        let name = TaskName::new(text.get(text.iter().position(|&byte| byte == b'(')? + 1..close)?);

        let fields = NumericFields::parse(&text[close + 1..]);
        let bits = |field: usize| fields.get(field);
        let count = |field: usize| i64::try_from(fields.get(field)?).ok();
        let id = |field: usize| Pid::try_from(fields.get(field)?).ok();
        let counters = |user, system, minor, major| {
            Some(StatCounters {
                user_ticks: count(user)?,
                system_ticks: count(system)?,
                minor_faults: count(minor)?,
                major_faults: count(major)?,
            })
        };
        let flags = bits(9).unwrap_or(0);
        Some(TaskStat {
            name,
            state: *text[close + 1..].trim_ascii_start().first()?,
            parent: id(4)?,
            group: id(5).unwrap_or(0),
            session: id(6).unwrap_or(0),
            own: counters(14, 15, 10, 12)?,
            children: counters(16, 17, 11, 13)?,
            threads: count(20)?,
            start_ticks: count(22)?,
            size_kib: count(23).unwrap_or(0) / 1024,
            rss_pages: count(24),
            stack: bits(28).unwrap_or(0),
            core: count(39),
            wait_status: id(52),
            ignores_sigchld: bits(33).is_some_and(|mask| mask & 1 << (libc::SIGCHLD - 1) != 0),
            // The kernel shows such a reader 1 as the address of the code.
            is_restricted: bits(26) == Some(1),
            is_exiting: flags & PF_EXITING != 0,
            is_kernel_thread: flags & PF_KTHREAD != 0,
        })
    }

    /// Returns whether this thread has exited. The main thread may exit before the others.
    pub fn is_dead(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }

    /// Returns whether the whole process has exited.
    pub fn is_zombie(&self) -> bool {
        self.is_dead() && self.threads <= 1
    }
}

#[cfg(test)]
mod tests {
    use procfs::FromRead;
    use proptest::prelude::*;

    use super::*;

    /// Builds a `stat` line in which each field's value is its field number.
    fn line(name: &[u8], last_field: u32) -> Vec<u8> {
        let numbers: String = (4..=last_field).map(|field| format!(" {field}")).collect();
        [b"7 (", name, b") S", numbers.as_bytes(), b"\n"].concat()
    }

    #[test]
    fn special_characters_in_a_name_do_not_shift_the_fields() {
        for name in [&b"a) R 9 (b"[..], b"x\ny", b"fourteen bytes\xc3", b"", b")"] {
            let stat = TaskStat::parse(&line(name, 52)).unwrap();
            assert_eq!((&*stat.name, stat.state, stat.parent), (name, b'S', 4));
            assert_eq!((stat.own.user_ticks, stat.core), (14, Some(39)));
        }
    }

    #[test]
    fn agrees_with_the_procfs_crate() {
        for text in [line(b"x", 52), std::fs::read("/proc/self/stat").unwrap()] {
            let ours = TaskStat::parse(&text).unwrap();
            let theirs = procfs::process::Stat::from_read(&*text).unwrap();
            let all =
                |s: StatCounters| [s.user_ticks, s.system_ticks, s.minor_faults, s.major_faults];
            let own = [theirs.utime, theirs.stime, theirs.minflt, theirs.majflt];
            assert_eq!(all(ours.own), own.map(|n| n as i64));
            let faults = [theirs.cminflt as i64, theirs.cmajflt as i64];
            assert_eq!(all(ours.children), [theirs.cutime, theirs.cstime, faults[0], faults[1]]);
            assert_eq!((ours.group, ours.session), (theirs.pgrp, theirs.session));
            assert_eq!(ours.threads, theirs.num_threads);
            assert_eq!(ours.start_ticks as u64, theirs.starttime);
            assert_eq!(ours.rss_pages, Some(theirs.rss as i64));
            assert_eq!((ours.stack, ours.wait_status), (theirs.startstack, theirs.exit_code));
        }
    }

    #[test]
    fn fields_after_the_start_time_are_optional() {
        let short = TaskStat::parse(&line(b"x", 22)).unwrap();
        assert_eq!((short.start_ticks, short.rss_pages, short.core), (22, None, None));
        assert_eq!(TaskStat::parse(&line(b"x", 21)), None);
        assert_eq!(TaskStat::parse(b") 1 ("), None);
    }

    proptest! {
        #![proptest_config(crate::sources::tasks::seeded(256))]

        #[test]
        fn any_name_is_kept(name in prop::collection::vec(any::<u8>(), 0..16)) {
            let stat = TaskStat::parse(&line(&name, 52)).unwrap();
            prop_assert_eq!((&*stat.name, stat.start_ticks), (&*name, 22));
        }
    }
}

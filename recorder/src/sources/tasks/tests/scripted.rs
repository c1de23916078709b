//! A fake kernel that tests control. It accounts for usage as Linux does.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use crate::sources::tasks::kernel::{
    CachedFd, Kernel, ProcFile, ProcReadError, ProcfsInfo, ProcfsKind,
};
use crate::sources::tasks::{Pid, ResourceUsage};

pub const INIT: Pid = 1;
pub const RECORDER: Pid = 9;
const TICK_US: i64 = 10_000;

#[derive(Clone, Default)]
pub struct ScriptedThread {
    pub name: Vec<u8>,
    pub start_ticks: i64,
    pub cpu_us: i64,
    pub wait_us: i64,
    pub switches: i64,
    /// The kernel function in which the thread sleeps, if it does.
    pub wchan: Option<&'static str>,
    pub written: i64,
    pub is_dead: bool,
}

#[derive(Clone, Default)]
pub struct ScriptedProcess {
    pub parent: Pid,
    pub session: Pid,
    pub threads: BTreeMap<Pid, ScriptedThread>,
    pub exited_us: i64,
    pub children_us: i64,
    pub children_faults: i64,
    /// The bytes written by exited threads and reaped children.
    pub written_by_others: i64,
    pub rss_kib: i64,
    pub open_files: i64,
    pub open_files_limit: i64,
    pub dma_buf_bytes: i64,
    /// Whether the process belongs to another user.
    pub is_restricted: bool,
    pub ignores_sigchld: bool,
    pub wait_status: i32,
    /// Whether `hidepid` hides the process.
    pub is_hidden: bool,
}

impl ScriptedProcess {
    pub fn cpu_us(&self) -> i64 {
        self.exited_us + self.threads.values().map(|thread| thread.cpu_us).sum::<i64>()
    }

    pub fn is_zombie(&self) -> bool {
        self.threads.values().all(|thread| thread.is_dead)
    }

    fn written(&self) -> i64 {
        self.written_by_others + self.threads.values().map(|thread| thread.written).sum::<i64>()
    }
}

/// A function that runs before each call to the kernel, to change its state in the middle of a
/// sample.
pub type MidSampleHook = Box<dyn FnMut(&mut KernelState)>;

pub struct KernelState {
    pub procfs_info: ProcfsInfo,
    pub now_us: i64,
    pub processes: BTreeMap<Pid, ScriptedProcess>,
    pub last_pid: Pid,
    /// The process that adopts orphans.
    pub reaper: Pid,
    /// The names of the files whose reads fail, each with its `errno`.
    pub failing_files: BTreeMap<&'static str, i32>,
    pub reads: Vec<ProcFile>,
    pub listings: usize,
    /// The number of calls of any kind that have been made to the kernel.
    pub calls: usize,
    pub hook: Option<MidSampleHook>,
}

impl KernelState {
    /// Creates a system that has been up for 100 s, and runs init and the recorder.
    pub fn new() -> Self {
        let procfs_info = ProcfsInfo {
            kind: ProcfsKind::OwnNamespace,
            recorder: Some(RECORDER),
            schedstat: true,
            wchan: true,
            counts_descriptors: true,
            has_last_pid: true,
            hides_processes: false,
            tick_us: TICK_US,
            page_kib: 4,
        };
        let mut kernel = KernelState {
            procfs_info,
            now_us: 0,
            processes: BTreeMap::new(),
            last_pid: 0,
            reaper: INIT,
            failing_files: BTreeMap::new(),
            reads: Vec::new(),
            listings: 0,
            calls: 0,
            hook: None,
        };
        kernel.fork(0, INIT).fork(INIT, RECORDER).now_us = 100_000_000;
        kernel
    }

    pub fn process(&mut self, pid: Pid) -> &mut ScriptedProcess {
        self.processes.get_mut(&pid).unwrap()
    }

    pub fn thread(&mut self, tid: Pid) -> &mut ScriptedThread {
        self.processes.values_mut().find_map(|process| process.threads.get_mut(&tid)).unwrap()
    }

    pub fn fork(&mut self, parent: Pid, pid: Pid) -> &mut Self {
        let session = self.processes.get(&parent).map_or(INIT, |parent| parent.session);
        self.processes.insert(
            pid,
            ScriptedProcess {
                parent,
                session,
                rss_kib: 400,
                open_files: 3,
                open_files_limit: 1024,
                ..ScriptedProcess::default()
            },
        );
        self.spawn(pid, pid)
    }

    pub fn spawn(&mut self, pid: Pid, tid: Pid) -> &mut Self {
        let thread = ScriptedThread {
            name: b"task".into(),
            start_ticks: self.now_us / TICK_US,
            ..ScriptedThread::default()
        };
        self.process(pid).threads.insert(tid, thread);
        self.last_pid = tid;
        self
    }

    pub fn run(&mut self, tid: Pid, ms: i64) -> &mut Self {
        self.thread(tid).cpu_us += ms * 1000;
        self.thread(tid).switches += 1;
        self
    }

    pub fn end_thread(&mut self, pid: Pid, tid: Pid) -> &mut Self {
        let process = self.process(pid);
        let thread = process.threads.remove(&tid).unwrap();
        process.exited_us += thread.cpu_us;
        process.written_by_others += thread.written;
        self
    }

    /// Calls exec in a thread, which kills the others and takes over the main thread's id and start
    /// time.
    pub fn exec(&mut self, pid: Pid, tid: Pid, name: &str) -> &mut Self {
        let start_ticks = self.thread(pid).start_ticks;
        let survivor = self.process(pid).threads.remove(&tid).unwrap();
        while let Some(&other) = self.process(pid).threads.keys().next() {
            self.end_thread(pid, other);
        }
        self.process(pid)
            .threads
            .insert(pid, ScriptedThread { name: name.into(), start_ticks, ..survivor });
        self
    }

    /// Turns a process into a zombie. Exiting takes a microsecond of CPU time.
    pub fn exit(&mut self, pid: Pid) -> &mut Self {
        while let Some(&other) = self.process(pid).threads.keys().find(|&&tid| tid != pid) {
            self.end_thread(pid, other);
        }
        self.thread(pid).is_dead = true;
        self.thread(pid).cpu_us += 1;
        for child in self.processes.values_mut().filter(|child| child.parent == pid) {
            child.parent = self.reaper;
        }
        self
    }

    pub fn reap(&mut self, pid: Pid) -> ResourceUsage {
        let child = self.processes.remove(&pid).unwrap();
        let (user_us, write_bytes) = (child.cpu_us() + child.children_us, child.written());
        let minor_faults = child.children_faults + 1;
        let parent = self.process(child.parent);
        if !parent.ignores_sigchld {
            parent.children_us += user_us;
            parent.children_faults += minor_faults;
            parent.written_by_others += write_bytes;
        }
        ResourceUsage { user_us, write_bytes, minor_faults, ..ResourceUsage::default() }
    }

    fn text(&self, file: ProcFile) -> Option<Vec<u8>> {
        let (pid, tid, name) = match file {
            ProcFile::Loadavg => {
                return Some(format!("0.1 0.1 0.1 1/9 {}\n", self.last_pid).into());
            }
            ProcFile::Process(pid, name) => (pid, None, name),
            ProcFile::Thread(pid, tid, name) => (pid, Some(tid), name),
        };
        let process = self.processes.get(&pid).filter(|process| !process.is_hidden)?;
        let thread = process.threads.get(&tid.unwrap_or(pid))?;
        let text = match name {
            "stat" => return Some(stat(pid, process, thread, tid.is_none())),
            "schedstat" => {
                format!("{}000 {}000 {}\n", thread.cpu_us, thread.wait_us, thread.switches)
            }
            "wchan" => thread.wchan.filter(|_| !process.is_restricted).unwrap_or("0").to_owned(),
            "limits" => format!("Max open files  {}  524288  files\n", process.open_files_limit),
            "io" => {
                let written = if tid.is_some() { thread.written } else { process.written() };
                format!("rchar: 1\nread_bytes: 0\nwrite_bytes: {written}\n")
            }
            _ if thread.is_dead => format!("Tgid:\t{pid}\nNSpid:\t{pid}\t{}\n", pid + 1000),
            _ => format!(
                "Tgid:\t{pid}\nNSpid:\t{pid}\t{}\nVmHWM:\t9000 kB\nVmRSS:\t{} kB\nVmSwap:\t8 kB\n",
                pid + 1000,
                process.rss_kib
            ),
        };
        Some(text.into())
    }
}

fn stat(pid: Pid, process: &ScriptedProcess, thread: &ScriptedThread, is_whole: bool) -> Vec<u8> {
    let mut fields = [0; 53];
    fields[4] = process.parent.into();
    fields[6] = process.session.into();
    fields[10] = 1;
    fields[11] = process.children_faults;
    fields[14] = if is_whole { process.cpu_us() } else { thread.cpu_us } / TICK_US;
    fields[16] = process.children_us / TICK_US;
    fields[20] = process.threads.len() as i64;
    fields[22] = thread.start_ticks;
    fields[24] = if thread.is_dead { 0 } else { process.rss_kib / 4 };
    fields[26] = if process.is_restricted { 1 } else { 0x40_0000 };
    fields[33] = i64::from(process.ignores_sigchld) << (libc::SIGCHLD - 1);
    fields[52] = process.wait_status.into();
    let numbers: String = fields[4..].iter().map(|field| format!(" {field}")).collect();
    let state = if thread.is_dead { b") Z" } else { b") S" };
    [format!("{pid} (").as_bytes(), &thread.name, state, numbers.as_bytes()].concat()
}

pub struct ScriptedKernel {
    pub state: Rc<RefCell<KernelState>>,
    pub text: Vec<u8>,
}

impl ScriptedKernel {
    fn call<T>(&self, call: impl FnOnce(&mut KernelState) -> T) -> T {
        let kernel = &mut *self.state.borrow_mut();
        if let Some(mut hook) = kernel.hook.take() {
            hook(kernel);
            kernel.hook = Some(hook);
        }
        kernel.calls += 1;
        call(kernel)
    }
}

impl Kernel for ScriptedKernel {
    fn procfs_info(&self) -> ProcfsInfo {
        let procfs_info = self.state.borrow().procfs_info;
        ProcfsInfo {
            has_last_pid: procfs_info.has_last_pid && procfs_info.kind == ProcfsKind::OwnNamespace,
            ..procfs_info
        }
    }

    fn read(&mut self, file: ProcFile, _: &mut CachedFd) -> io::Result<&[u8]> {
        let text = self.call(|kernel| {
            kernel.reads.push(file);
            let path = file.to_string();
            match kernel.failing_files.iter().find(|(name, _)| path.ends_with(*name)) {
                Some((_, &errno)) => Err(errno),
                None => kernel.text(file).ok_or(libc::ENOENT),
            }
        });
        self.text = text.map_err(io::Error::from_raw_os_error)?;
        Ok(&self.text)
    }

    fn list(&mut self, threads_of: Option<Pid>, ids: &mut Vec<Pid>) -> io::Result<()> {
        let listed = self.call(|kernel| {
            kernel.listings += 1;
            match threads_of {
                Some(pid) => Some(kernel.processes.get(&pid)?.threads.keys().copied().collect()),
                None => {
                    let visible = kernel.processes.iter().filter(|(_, it)| !it.is_hidden);
                    Some(visible.map(|(&pid, _)| pid).collect())
                }
            }
        });
        *ids = listed.ok_or(io::Error::from_raw_os_error(libc::ENOENT))?;
        Ok(())
    }

    fn count_descriptors(&mut self, folder: ProcFile) -> Result<i64, ProcReadError> {
        self.call(|kernel| {
            kernel.reads.push(folder);
            let (pid, tid) = match folder {
                ProcFile::Process(pid, _) => (pid, pid),
                ProcFile::Thread(pid, tid, _) => (pid, tid),
                ProcFile::Loadavg => unreachable!(),
            };
            let process = kernel.processes.get(&pid).ok_or(ProcReadError::Absent)?;
            if process.is_restricted && !kernel.procfs_info.counts_descriptors {
                return Err(ProcReadError::Denied);
            }
            let thread = process.threads.get(&tid).ok_or(ProcReadError::Absent)?;
            Ok(if thread.is_dead { 0 } else { process.open_files })
        })
    }

    fn dma_buf_bytes(&mut self, folder: ProcFile) -> Result<i64, ProcReadError> {
        let (ProcFile::Process(pid, _) | ProcFile::Thread(pid, ..)) = folder else {
            unreachable!()
        };
        self.call(|kernel| {
            kernel.reads.push(ProcFile::Process(pid, "fdinfo"));
            let process = kernel.processes.get(&pid).ok_or(ProcReadError::Absent)?;
            if process.is_restricted {
                Err(ProcReadError::Denied)
            } else {
                Ok(process.dma_buf_bytes)
            }
        })
    }

    fn cpu_ns(&mut self, pid: Pid) -> Option<i64> {
        self.call(|kernel| {
            let process = kernel
                .processes
                .get(&pid)
                .filter(|_| kernel.procfs_info.kind == ProcfsKind::OwnNamespace)?;
            Some(process.cpu_us() * 1000)
        })
    }

    fn session(&mut self, pid: Pid) -> Option<Pid> {
        self.call(|kernel| Some(kernel.processes.get(&pid)?.session))
    }

    fn suspended_us(&self) -> Option<i64> {
        (self.procfs_info().kind != ProcfsKind::Simulated).then_some(0)
    }
}

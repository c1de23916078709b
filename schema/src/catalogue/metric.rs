//! The metrics that the recorder measures. To add a metric, add one row to the table.

use super::unit::{self, StoredUnitName};
use super::{EntityKind, entity};
use crate::SeriesKind;

/// What a series measures: the name, unit and kind that a capture stores for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metric {
    name: &'static str,
    unit: StoredUnitName,
    kind: SeriesKind,
}

impl Metric {
    /// The name that a capture stores.
    pub const fn name(self) -> &'static str {
        self.name
    }

    /// The unit to store. A constant has the first unit in its row.
    pub const fn unit(self) -> StoredUnitName {
        self.unit
    }

    /// Whether the metric is a counter or a gauge.
    pub const fn kind(self) -> SeriesKind {
        self.kind
    }

    /// The same metric, stored in another of the units in its row.
    #[must_use]
    pub const fn with_unit(self, unit: StoredUnitName) -> Metric {
        Metric { unit, ..self }
    }
}

/// One row of the table.
pub struct MetricDefinition {
    /// The metric, in its first unit.
    pub metric: Metric,
    /// The kinds of entity that have the metric.
    pub entities: &'static [EntityKind],
    /// Each unit that the metric can be stored in, with the limit that applies in that unit.
    pub units: &'static [(StoredUnitName, Option<Limit>)],
    /// What the metric measures.
    pub help: &'static str,
}

/// What is physically possible for a series, in its stored unit.
#[derive(Clone, Copy)]
pub enum Limit {
    /// The minimum and the maximum value of a gauge.
    Range(i64, i64),
    /// The maximum rate of a counter.
    Rate(MaxRate),
}
use Limit::Range;

/// The maximum rate at which a counter can increase.
#[derive(Clone, Copy)]
pub struct MaxRate {
    /// The maximum increase per second, in the stored unit.
    pub per_s: i64,
    /// Extra seconds that are allowed for each step. A read can come later than its timestamp, and
    /// the kernel accounts for some things late.
    pub slack_s: i64,
}

const fn rate(per_s: i64, slack_s: i64) -> Limit {
    Limit::Rate(MaxRate { per_s, slack_s })
}

const GHZ: i64 = 1_000_000_000;
const PIB: i64 = 1 << 50;
/// This is twice the speed of the fastest network cards.
const MAX_BYTES_PER_S: i64 = 200_000_000_000;
const TRANSFER_RATE: Limit = rate(MAX_BYTES_PER_S, 2);
const SWAP_RATE: Limit = rate(MAX_BYTES_PER_S / 1024, 2);
const PRESSURE_RATE: Limit = rate(1_000_000, 2);
/// The slack is long because the kernel can move a whole idle period from `iowait` to `idle` later.
const CORE_TIME_RATE: Limit = rate(1_000_000, 10);
const MEMORY_RANGE: Limit = Range(0, PIB);

/// Defines a constant for each row, and lists all of them in `ALL`. A row has this form, where
/// the limit is optional:
///
/// ```text
/// /// The help text.
/// CONSTANT = Counter|Gauge "name" of [ENTITY_KIND, ...] in [UNIT: limit, ...];
/// ```
macro_rules! metrics {
    ($(
        $(#[doc = $help:literal])+
        $constant:ident = $kind:ident $name:literal
            of [$($entity:ident),+] in [$($unit:ident $(: $limit:expr)?),+ $(,)?];
    )*) => {
        $(
            $(#[doc = $help])+
            pub const $constant: Metric =
                Metric { name: $name, unit: [$(unit::$unit),+][0], kind: SeriesKind::$kind };
        )*

        /// Every metric, in the order of the reference page.
        pub const ALL: &[MetricDefinition] = &[$(MetricDefinition {
            metric: $constant,
            entities: &[$(entity::$entity),+],
            units: &[$((unit::$unit, [$(Some($limit),)? None][0])),+],
            help: concat!($($help),+),
        }),*];
    };
}

metrics! {
    // The counters of tasks have no maximum rate. They must add up to the tree's counters, which
    // gain all the time of a reaped child at once.

    /// CPU time. For a task, this is exact.
    CPU = Counter "cpu" of [TREE, PROCESS, THREAD, REAPED_CHILDREN, CGROUP, MAPS_READER, RECORDER] in [US];
    /// CPU time in user mode. It is coarser than `cpu`, and gives only the ratio in which to split that.
    USER = Counter "user" of [TREE, PROCESS, THREAD, REAPED_CHILDREN, CGROUP] in [US, TICKS];
    /// CPU time in the kernel. It is coarser than `cpu`, and gives only the ratio in which to split that.
    SYSTEM = Counter "system" of [TREE, PROCESS, THREAD, REAPED_CHILDREN, CGROUP] in [US, TICKS];
    /// Time spent in the run queue: runnable, but waiting for a core.
    WAIT = Counter "wait" of [TREE, THREAD] in [US];
    /// How many times the thread was switched onto a core, after blocking or being preempted.
    SWITCHES = Counter "switches" of [THREAD] in [COUNT];
    /// The id of the `wait_channel` entity in which the thread was blocked, or 0 if it was running or
    /// the kernel named none. Each row of its group, `waits`, is one sample of every thread.
    WCHAN = Gauge "wchan" of [THREAD] in [COUNT];
    /// The number of the core on which the thread last ran.
    CORE = Gauge "core" of [THREAD] in [COUNT];
    /// Page faults that needed no I/O.
    MINOR_FAULTS = Counter "minor_faults" of [TREE, PROCESS, REAPED_CHILDREN] in [COUNT];
    /// Page faults that needed I/O.
    MAJOR_FAULTS = Counter "major_faults" of [TREE, PROCESS, REAPED_CHILDREN] in [COUNT];
    /// Bytes read from storage.
    READ = Counter "read" of [TREE, PROCESS, REAPED_CHILDREN] in [BYTES];
    /// Bytes written to storage.
    WRITE = Counter "write" of [TREE, PROCESS, REAPED_CHILDREN] in [BYTES];
    /// Resident memory.
    RSS = Gauge "rss" of [TREE, PROCESS, MAP_CLASS, MAPPING] in [KIB];
    /// The kernel's high-water mark of resident memory.
    PEAK_RSS = Gauge "peak_rss" of [PROCESS, RECORDER] in [KIB];
    /// Memory that is swapped out.
    SWAP = Gauge "swap" of [TREE, PROCESS, MAP_CLASS, MAPPING] in [KIB];
    /// The number of threads.
    THREADS = Gauge "threads" of [PROCESS] in [COUNT];
    /// The number of open descriptors.
    OPEN_FILES = Gauge "open_files" of [PROCESS] in [COUNT];
    /// The size of the dma-bufs that the process has descriptors for. Each buffer counts once.
    DMA_BUF = Gauge "dma_buf" of [PROCESS] in [BYTES];
    /// The soft limit on open descriptors, which `ulimit -n` shows.
    OPEN_FILES_LIMIT = Gauge "open_files_limit" of [PROCESS] in [COUNT];
    /// The largest high-water mark among reaped processes, where it exceeds what they inherited from
    /// the recorder.
    REAPED_PEAK_RSS = Gauge "reaped_peak_rss" of [TREE] in [KIB];
    /// With `--name` or `--match`, the CPU time of processes that ended before they could be checked.
    UNIDENTIFIED_CPU = Counter "unidentified_cpu" of [TREE] in [US];

    /// Time for which the CPU quota held the cgroup back.
    THROTTLED = Counter "throttled" of [CGROUP, CPU_QUOTA] in [US];
    /// Periods of the CPU quota that have passed.
    PERIODS = Counter "periods" of [CGROUP] in [COUNT];
    /// Periods in which the CPU quota ran out.
    THROTTLED_PERIODS = Counter "throttled_periods" of [CGROUP] in [COUNT];
    /// The CPU quota, in percent of one core. A limit of `max` is a gap with the reason `no limit`.
    CPU_LIMIT = Gauge "cpu_limit" of [CGROUP, CPU_QUOTA] in [PERCENT];
    /// The memory charged to the cgroup, including the page cache.
    MEMORY = Gauge "memory" of [CGROUP] in [BYTES];
    /// The memory limit. A limit of `max` is a gap with the reason `no limit`.
    MEMORY_LIMIT = Gauge "memory_limit" of [CGROUP] in [BYTES];
    /// Processes that the kernel killed for lack of memory.
    OOM_KILLS = Counter "oom_kills" of [CGROUP, SYSTEM] in [COUNT];

    /// How many times `smaps` was read.
    READINGS = Counter "readings" of [MAPS, MAPS_READER] in [COUNT];
    /// Wall-clock time spent reading `smaps`.
    ELAPSED = Counter "elapsed" of [MAPS_READER] in [US];
    /// Virtual size.
    SIZE = Gauge "size" of [MAP_CLASS, MAPPING] in [KIB];
    /// Proportional set size: resident memory, with each page divided among the processes that map it.
    PSS = Gauge "pss" of [MAP_CLASS, MAPPING] in [KIB];
    /// Resident memory that is shared and unmodified.
    SHARED_CLEAN = Gauge "shared_clean" of [MAP_CLASS] in [KIB];
    /// Resident memory that is shared and modified.
    SHARED_DIRTY = Gauge "shared_dirty" of [MAP_CLASS] in [KIB];
    /// Resident memory that is private and unmodified.
    PRIVATE_CLEAN = Gauge "private_clean" of [MAP_CLASS] in [KIB];
    /// Resident memory that is private and modified.
    PRIVATE_DIRTY = Gauge "private_dirty" of [MAP_CLASS] in [KIB];
    /// The number of mappings.
    MAPPINGS = Gauge "mappings" of [MAP_CLASS, MAPPING] in [COUNT];

    /// Time in which the core ran code.
    BUSY = Counter "busy" of [CPU] in [US: CORE_TIME_RATE, TICKS];
    /// Time in which the core was idle.
    IDLE = Counter "idle" of [CPU] in [US: CORE_TIME_RATE, TICKS];
    /// Time in which the core was idle while a task waited for I/O.
    IOWAIT = Counter "iowait" of [CPU] in [US: CORE_TIME_RATE, TICKS];
    /// Time that the hypervisor gave to other guests.
    STEAL = Counter "steal" of [CPU] in [US: CORE_TIME_RATE, TICKS];

    /// Usable RAM.
    TOTAL_MEMORY = Gauge "total_memory" of [SYSTEM] in [KIB: MEMORY_RANGE];
    /// The kernel's estimate of the memory that programs can take without swapping.
    AVAILABLE_MEMORY = Gauge "available_memory" of [SYSTEM] in [KIB: MEMORY_RANGE];
    /// Unused RAM.
    FREE_MEMORY = Gauge "free_memory" of [SYSTEM] in [KIB: MEMORY_RANGE];
    /// The page cache.
    CACHED_MEMORY = Gauge "cached_memory" of [SYSTEM] in [KIB: MEMORY_RANGE];
    /// Swap space.
    TOTAL_SWAP = Gauge "total_swap" of [SYSTEM] in [KIB: MEMORY_RANGE];
    /// Unused swap space.
    FREE_SWAP = Gauge "free_swap" of [SYSTEM] in [KIB: MEMORY_RANGE];
    /// The one-minute load average.
    LOAD_AVERAGE = Gauge "load_average" of [SYSTEM] in [HUNDREDTHS: Range(0, 500_000_000)];
    /// Time in which at least one task was stalled waiting for a core.
    CPU_PRESSURE = Counter "cpu_pressure" of [SYSTEM] in [US: PRESSURE_RATE];
    /// Time in which at least one task was stalled waiting for memory.
    MEMORY_PRESSURE = Counter "memory_pressure" of [SYSTEM] in [US: PRESSURE_RATE];
    /// Time in which at least one task was stalled waiting for I/O.
    IO_PRESSURE = Counter "io_pressure" of [SYSTEM] in [US: PRESSURE_RATE];
    /// Processes and threads that were created.
    FORKS = Counter "forks" of [SYSTEM] in [COUNT];
    /// The amount of memory that was swapped in.
    SWAP_IN = Counter "swap_in" of [SYSTEM] in [KIB: SWAP_RATE];
    /// The amount of memory that was swapped out.
    SWAP_OUT = Counter "swap_out" of [SYSTEM] in [KIB: SWAP_RATE];

    /// Bytes read from the device.
    DISK_READ = Counter "read" of [DISK] in [BYTES: TRANSFER_RATE];
    /// Bytes written to the device.
    DISK_WRITE = Counter "write" of [DISK] in [BYTES: TRANSFER_RATE];
    /// Bytes received.
    RECEIVED = Counter "received" of [NETWORK] in [BYTES: TRANSFER_RATE];
    /// Bytes sent.
    SENT = Counter "sent" of [NETWORK] in [BYTES: TRANSFER_RATE];

    /// How many interrupts the line raised, on all CPUs.
    INTERRUPTS = Counter "interrupts" of [NPU_INTERRUPT] in [COUNT];
    /// How busy the hardware was. The driver's value is stored even if it is above 100%.
    LOAD = Gauge "load" of [NPU_CORE, ENGINE]
        in [PERCENT: Range(0, 100), CENTIPERCENT: Range(0, 10_000)];
    /// Time for which the hardware was powered.
    ACTIVE = Counter "active" of [ENGINE] in [MS: rate(1000, 2)];
    /// The current frequency. A devfreq device's clock, in `hz`, can be gated and read 0. A CPU that
    /// reports its clock, in `khz`, is running.
    FREQUENCY = Gauge "frequency" of [CLOCK]
        in [HZ: Range(0, 20 * GHZ), KHZ: Range(1, 20 * GHZ / 1000)];
    /// The highest frequency that is currently allowed.
    CAP = Gauge "cap" of [CLOCK] in [HZ: Range(1, 20 * GHZ), KHZ: Range(1, 20 * GHZ / 1000)];
    /// The zone's temperature.
    TEMPERATURE = Gauge "temperature" of [THERMAL] in [MILLICELSIUS: Range(-100_000, 200_000)];
    /// How strongly the device is cooling, from 0 to its `max_state`.
    STATE = Gauge "state" of [COOLING] in [COUNT: Range(0, 1_000_000)];
    /// The sensor's reading. A `--sensor` is a `count` unless it was given a unit. It may measure
    /// things other than a chip, so the ranges are wide.
    VALUE = Gauge "value" of [SENSOR] in [
        COUNT,
        HUNDREDTHS,
        PERCENT: Range(-100_000, 100_000),
        CENTIPERCENT: Range(-10_000_000, 10_000_000),
        BYTES: Range(0, 1024 * PIB),
        KIB: Range(0, PIB),
        HZ: Range(0, 1000 * GHZ),
        KHZ: Range(0, GHZ),
        MILLICELSIUS: Range(-200_000, 2_000_000),
        MICROWATTS: Range(-100_000_000_000, 100_000_000_000),
        MILLIVOLTS: Range(-2_000_000, 2_000_000),
        MICROVOLTS: Range(-2_000_000_000, 2_000_000_000),
        MILLIAMPS: Range(-2_000_000, 2_000_000),
        RPM: Range(0, 60_000),
    ];

    /// Samples that were due but were not taken.
    MISSED_SAMPLES = Counter "missed_samples" of [RECORDER] in [COUNT];
}

/// The units in which a sensor's [`VALUE`] can be stored. They are copied out of [`ALL`] at compile
/// time, so using them links no help text.
pub const SENSOR_UNITS: &[StoredUnitName] = &{
    const UNITS: &[(StoredUnitName, Option<Limit>)] = {
        let mut row = 0;
        while !ALL[row].metric.name.eq_ignore_ascii_case(VALUE.name) {
            row += 1;
        }
        ALL[row].units
    };
    let (mut units, mut index) = ([unit::COUNT; UNITS.len()], 0);
    while index < units.len() {
        units[index] = UNITS[index].0;
        index += 1;
    }
    units
};

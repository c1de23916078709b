//! The kinds of entity that the recorder declares, with their attributes.

/// A kind of thing that is measured, such as a process or a thermal zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EntityKind(&'static str);

impl EntityKind {
    /// The name that a capture stores.
    pub const fn name(self) -> &'static str {
        self.0
    }

    /// The kind that a capture stores under this name, or `None` if a later release added it.
    pub fn from_name(name: &str) -> Option<EntityKind> {
        ALL.iter().map(|definition| definition.kind).find(|kind| kind.0 == name)
    }
}

/// The documentation of one entity kind.
pub struct EntityDefinition {
    /// The kind that is described.
    pub kind: EntityKind,
    /// What an entity of this kind stands for.
    pub help: &'static str,
    /// The name and the help text of each attribute.
    pub attributes: &'static [(&'static str, &'static str)],
}

/// Defines a constant for each row, and lists all of them in `ALL`.
macro_rules! entity_kinds {
    ($(
        $(#[doc = $help:literal])+
        $constant:ident = $name:literal { $($attribute:literal: $attribute_help:literal,)* }
    )*) => {
        $($(#[doc = $help])+ pub const $constant: EntityKind = EntityKind($name);)*

        /// Every entity kind, in the order of the reference page.
        pub const ALL: &[EntityDefinition] = &[$(EntityDefinition {
            kind: $constant,
            help: concat!($($help),+),
            attributes: &[$(($attribute, $attribute_help)),*],
        }),*];
    };
}

entity_kinds! {
    /// The whole process tree of the target. A recording has one, unless it records only the system.
    /// Its counters start at zero and never fall. They include tasks that have ended, and children
    /// that were too short-lived to be sampled. Its `rss` and `swap` are sums over its live processes.
    TREE = "tree" {
        "cpu_clock": "`exact` or `ticks`",
        "lower_bound": "The reason why the tree's CPU time may be too low",
        "unattributed_orphan": "The pid of the first orphan that may be the target's but is not followed",
        "reaped_children": "1 if the recorder writes `reaped_children` entities",
    }
    /// A process. Its parent is the process that started it, if that one was recorded. Its counters
    /// include all its threads and exclude its children. It has a birth time only if it started
    /// during the recording.
    PROCESS = "process" {
        "pid": "The process id",
        "ppid": "The id of its parent when it was first seen",
        "name": "The process's name",
        "cmdline": "The command line, with a NUL after each argument",
        "root": "1 for a target that was launched or named",
        "exit_code": "The exit status, if it is known",
        "signal": "The signal that ended the process, if it is known",
    }
    /// A thread. Its parent is its process. It has a birth time only if it started during the
    /// recording.
    THREAD = "thread" {
        "tid": "The thread id",
        "name": "The thread's name",
    }
    /// The usage of a process's reaped children that no sample saw: all the usage of brief children,
    /// and the last moments of the others. Its parent is that process, and it is born when there
    /// first is such usage. The tree's counters include it.
    REAPED_CHILDREN = "reaped_children" {}
    /// A kernel function in which a thread was found blocked. The entity has no series, and a
    /// thread's `wchan` refers to it.
    WAIT_CHANNEL = "wait_channel" {
        "name": "The symbol, as `/proc/PID/wchan` gives it",
    }
    /// The cgroup that `--cgroup` names. Its figures are the kernel's own for the whole group.
    /// `tacho` uses its `cpu`, `user` and `system` in place of the tree's.
    CGROUP = "cgroup" {
        "name": "The cgroup's folder",
    }
    /// A CPU quota that applies to the target. Each such quota has an entity.
    CPU_QUOTA = "cpu_quota" {
        "name": "The folder of the cgroup that sets the quota",
        "version": "The cgroup version, 1 or 2",
    }

    /// The memory maps of a process, which is its parent. A process without this entity has not had
    /// its maps read.
    MAPS = "maps" {}
    /// The mappings of one class in a process, which is its parent. A process has one for each pair
    /// of `class` and `audit_class` that it maps, so one class can have two entities. While the
    /// process has a `maps` entity, a class without an entity is empty.
    MAP_CLASS = "map_class" {
        "class": "`model`, `device`, `heap`, `stack`, `anonymous`, `shared`, `libraries` or `files`",
        "audit_class": "`model`, `drm`, `anonymous` or `libraries_and_other_files`",
    }
    /// All the mappings with one name in a process, which is its parent. Only the largest mappings
    /// and model files have an entity. They are also counted in their classes.
    MAPPING = "mapping" {
        "name": "The name that `smaps` gives, which is empty for a mapping without one",
        "class": "The same as for `map_class`",
    }
    /// The cost of reading `smaps`, including reads that failed.
    MAPS_READER = "maps_reader" {}

    /// A CPU core. An offline core has a gap with the reason `offline`, and its counters are reset
    /// when it comes back.
    CPU = "cpu" {
        "index": "The core's number",
        "name": "For example `cpu0`",
        "capacity": "The core's relative speed, where the fastest core has 1024",
    }
    /// The machine as a whole.
    SYSTEM = "system" {}
    /// A block device. It is declared once it has transferred a byte, and ends when it is removed.
    DISK = "disk" {
        "name": "For example `mmcblk0`",
    }
    /// A network interface. It is declared once it has transferred a byte, and ends when it is
    /// removed.
    NETWORK = "network" {
        "name": "For example `eth0`",
    }

    /// A core of the NPU.
    NPU_CORE = "npu_core" {
        "index": "The core's number",
        "name": "For example `npu0`",
        "driver": "The driver's version",
    }
    /// The interrupt line of an NPU core, which fires about once for each job of any program.
    NPU_INTERRUPT = "npu_interrupt" {
        "index": "The core's number",
        "name": "For example `npu0`",
    }
    /// The clock of a cpufreq policy or a devfreq device.
    CLOCK = "clock" {
        "name": "For example `policy4` or `fdab0000.npu`",
        "class": "`cpu`, `npu`, `gpu`, `ddr` or `other`",
        "cpus": "The cores that use the clock, for example `4 5`",
        "governor": "The frequency governor",
        "top_hz": "The highest frequency that the hardware supports",
    }
    /// A thermal zone. A hwmon channel that stands in for a zone has only a `name`, such as
    /// `k10temp-temp1`.
    THERMAL = "thermal" {
        "index": "The zone's number",
        "name": "The zone's type",
        "mode": "`enabled` or `disabled`",
        "trip.N.type": "The type of trip point N",
        "trip.N.millicelsius": "The temperature of trip point N",
    }
    /// A cooling device.
    COOLING = "cooling" {
        "index": "The device's number",
        "name": "The device's type",
        "max_state": "The device's highest state",
    }
    /// A hardware block that reports either its `load` or the time for which it was `active`.
    ENGINE = "engine" {
        "name": "For example `gpu`, `ddr`, `rga0`, `fdbd0000.rkvenc-core` or `npu0-powered`",
        "index": "The number of an RGA core",
    }
    /// Any other single value, such as a power meter's or that of a file given to `--sensor`.
    SENSOR = "sensor" {
        "name": "For example `cma-total`, `cma-used`, `dma-buf`, `ina226-power1`, or the NAME of a `--sensor`",
    }

    /// The recorder itself.
    RECORDER = "recorder" {}
    /// A source that cannot be read. The entity has no series, and lives for as long as the source
    /// stays unreadable.
    MISSING = "missing" {
        "source": "What cannot be read",
        "reason": "Why it cannot be read",
    }
}

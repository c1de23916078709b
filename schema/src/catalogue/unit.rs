//! The units in which a capture stores values.

/// The unit of a series as it is stored, which is usually the unit that the kernel reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StoredUnitName(&'static str);

impl StoredUnitName {
    /// The name that a capture stores.
    pub const fn name(self) -> &'static str {
        self.0
    }

    /// The unit that a capture stores under this name, or `None` if a later release added it.
    pub fn from_name(name: &str) -> Option<StoredUnitName> {
        ALL.iter().map(|&(unit, _)| unit).find(|unit| unit.0 == name)
    }
}

/// Defines a constant for each row, and lists all of them in `ALL`.
macro_rules! units {
    ($($(#[doc = $help:literal])+ $constant:ident = $name:literal;)*) => {
        $($(#[doc = $help])+ pub const $constant: StoredUnitName = StoredUnitName($name);)*

        /// Every unit, with its help text.
        pub const ALL: &[(StoredUnitName, &str)] = &[$(($constant, concat!($($help),+))),*];
    };
}

units! {
    /// Microseconds. `tacho` shows seconds.
    US = "us";
    /// Milliseconds. `tacho` shows seconds.
    MS = "ms";
    /// Clock ticks, at the rate that the metadata gives in `clock_ticks_hz`. `tacho` shows seconds.
    TICKS = "ticks";
    /// Bytes.
    BYTES = "bytes";
    /// Units of 1,024 bytes. `tacho` shows bytes.
    KIB = "kib";
    /// Hertz.
    HZ = "hz";
    /// Kilohertz. `tacho` shows Hz.
    KHZ = "khz";
    /// Thousandths of a degree Celsius. `tacho` shows °C.
    MILLICELSIUS = "millicelsius";
    /// Percent.
    PERCENT = "percent";
    /// Hundredths of a percent. `tacho` shows percent.
    CENTIPERCENT = "centipercent";
    /// Microwatts. `tacho` shows watts.
    MICROWATTS = "microwatts";
    /// Millivolts. `tacho` shows volts.
    MILLIVOLTS = "millivolts";
    /// Microvolts. `tacho` shows volts.
    MICROVOLTS = "microvolts";
    /// Milliamperes. `tacho` shows amperes.
    MILLIAMPS = "milliamps";
    /// A plain number.
    COUNT = "count";
    /// A plain number multiplied by 100. `tacho` shows the number.
    HUNDREDTHS = "hundredths";
    /// Revolutions per minute.
    RPM = "rpm";
}

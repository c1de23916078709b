//! The interrupt count of each NPU core. A core raises about one interrupt for each job, so this
//! gives the job rate of programs that were not started with `--npu-jobs`.

use tachograph_schema::catalogue::{entity, metric};

use super::provider::{SensorProvider, SensorSearchResult};
use super::{BoardConfig, identity, rocket};
use crate::os::kernel_file::{count, lines, words};
use crate::sources::sensor::{
    EntitySpec, ParseResult, ParsedValues, Sensor, UNKNOWN_FORMAT, read_text,
};

const NAME: &str = "NPU interrupts";
const NO_LINE: &str = "/proc/interrupts has no line for an NPU";

pub const PROVIDERS: &[SensorProvider] = &[SensorProvider::optional(NAME, find)];

fn find(config: &BoardConfig) -> SensorSearchResult {
    // Other machines are spared reading the file, which takes milliseconds with many CPUs.
    if identity::npu_driver(&config.sysroot).is_none() && rocket::cores(&config.sysroot).is_empty()
    {
        return Err("no NPU driver was found");
    }
    let path = config.sysroot.join("proc/interrupts");
    if !read_text(&path).is_some_and(|text| lines(&text).any(is_npu_line)) {
        return Err(NO_LINE);
    }
    let mut cores = Vec::new();
    Ok(vec![Sensor::new(NAME, path, move |text, values| parse(text, &mut cores, values))])
}

/// The interrupt line of one core. Cores are in the order of their hardware interrupt numbers.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct InterruptLine {
    hardware_number: i64,
    total: i64,
}

/// The NPU shares each line with its IOMMU, and either may be listed first.
fn is_npu_line(line: &[u8]) -> bool {
    let mut actions = line.split(|&byte| byte == b',').map(<[u8]>::trim_ascii_end);
    actions.any(|action| action.ends_with(b".npu"))
}

/// Parses ` 40:   512   0   GICv3 142 Level   fdab9000.iommu, fdab0000.npu`.
fn parse_line(line: &[u8], cpus: usize) -> Option<InterruptLine> {
    let mut fields = words(line).skip(1);
    let total = (0..cpus).try_fold(0i64, |sum, _| sum.checked_add(count(fields.next()?)?))?;
    Some(InterruptLine { hardware_number: fields.find_map(count)?, total })
}

fn parse(text: &[u8], cores: &mut Vec<InterruptLine>, values: &mut ParsedValues) -> ParseResult {
    let mut lines = lines(text);
    let cpus = lines.next().map_or(0, |header| words(header).count());
    cores.clear();
    for line in lines.filter(|line| is_npu_line(line)) {
        cores.push(parse_line(line, cpus).ok_or(UNKNOWN_FORMAT)?);
    }
    cores.sort_unstable();
    for (index, core) in (0..).zip(cores.iter()) {
        let spec = EntitySpec::numbered(entity::NPU_INTERRUPT, "npu", index);
        values.put(spec, metric::INTERRUPTS, core.total);
    }
    if cores.is_empty() { Err(NO_LINE) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> String {
        crate::sources::sensor::parsed(|text, values| parse(text, &mut Vec::new(), values), text)
    }

    #[test]
    fn cores_are_ordered_by_hardware_number_and_summed_over_cpus() {
        let text = "      CPU0   CPU1\n\
             12:     9      9     GICv3  26 Level     arch_timer\n\
             40:     3      4     GICv3 144 Level     fdab9000.iommu, fdab0000.npu\n\
             41:   100     20     GICv3 142 Level     fdab9000.iommu, fdab0000.npu\n\
             42:     0      0     GICv3 143 Level     fdab0000.npu, fdab9000.iommu\n\
             43:     5      5     GICv3 145 Level     fdab0000.npu_mmu\n\
            Err:     0\n";
        assert_eq!(parsed(text), "npu0.interrupts=120 npu1.interrupts=0 npu2.interrupts=7");
    }

    #[test]
    fn a_short_line_is_an_error_rather_than_a_low_count() {
        let text = "CPU0 CPU1\n40: 3 GICv3 144 Level fdab0000.npu\n";
        assert_eq!(parsed(text), UNKNOWN_FORMAT);
    }
}

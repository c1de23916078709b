//! The load of each video encoder and decoder, from Rockchip's MPP service.

use tachograph_schema::catalogue::{entity, metric, unit};

use super::BoardConfig;
use super::provider::{SensorProvider, SensorSearchResult};
use crate::os::kernel_file::{hundredths, lines, words};
use crate::sources::sensor::{EntitySpec, ParseResult, ParsedValues, Sensor, UNKNOWN_FORMAT};

const NAME: &str = "video codec load";

pub const PROVIDERS: &[SensorProvider] = &[SensorProvider::optional(NAME, find)];

const SWITCHED_OFF: &str =
    "it is switched off. As root: echo 1000 > /proc/mpp_service/load_interval";

fn find(config: &BoardConfig) -> SensorSearchResult {
    let path = config.sysroot.join("proc/mpp_service/load");
    Ok(Vec::from_iter(path.exists().then(|| Sensor::new(NAME, path, parse))))
}

/// Parses lines such as `fdbd0000.rkvenc-core  load:  98.26% utilization:  97.25%`.
fn parse(text: &[u8], values: &mut ParsedValues) -> ParseResult {
    if text.starts_with(b"please set load_interval") {
        return Err(SWITCHED_OFF);
    }
    for line in lines(text) {
        let mut words = words(line);
        if let (Some(name), Some(b"load:"), Some(value)) =
            (words.next(), words.next(), words.next())
        {
            let load = value.strip_suffix(b"%").and_then(hundredths).ok_or(UNKNOWN_FORMAT)?;
            values.put(
                EntitySpec::named(entity::ENGINE, name),
                metric::LOAD.with_unit(unit::CENTIPERCENT),
                load,
            );
        }
    }
    if values.is_empty() { Err(UNKNOWN_FORMAT) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::sensor::parsed;

    #[test]
    fn the_load_is_taken_and_not_the_utilization() {
        let text = "a0.rkvenc-core   load:  64.05% utilization:  61.50%\n\
                    b0.rkvdec-core   load: 100.00% utilization:   0.00%\n";
        assert_eq!(parsed(parse, text), "a0.rkvenc-core.load=6405 b0.rkvdec-core.load=10000");
    }

    #[test]
    fn the_help_text_becomes_a_remedy() {
        assert_eq!(parsed(parse, "please set load_interval first!!!\ne.g. ..."), SWITCHED_OFF);
    }
}

//! The bytes received and sent by each network interface, from /proc/net/dev.

use std::path::Path;

use tachograph_schema::catalogue::{entity, metric};

use crate::os::kernel_file::{integer, lines, words};
use crate::sources::sensor::{EntitySpec, ParseResult, ParsedValues, Sensor, UNKNOWN_FORMAT};

pub fn sensor(procfs: &Path) -> Sensor {
    Sensor::new("network", procfs.join("net/dev"), parse)
}

fn parse(text: &[u8], values: &mut ParsedValues) -> ParseResult {
    for line in lines(text) {
        // The headings have no colon, and a long number can follow the colon without a space.
        let Some(colon) = memchr::memrchr(b':', line) else { continue };
        let name = line[..colon].trim_ascii();
        // Traffic on these interfaces never leaves the machine, and a container host has hundreds
        // of them.
        if name == b"lo" || name.starts_with(b"veth") {
            continue;
        }
        let interface = EntitySpec::named(entity::NETWORK, name).while_used();
        let mut numbers = words(&line[colon + 1..]);
        for (metric, skipped) in [(metric::RECEIVED, 0), (metric::SENT, 7)] {
            let bytes = numbers.nth(skipped).and_then(integer).ok_or(UNKNOWN_FORMAT)?;
            values.put(interface, metric, bytes);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::sensor::parsed;

    #[test]
    fn loopback_and_veth_interfaces_are_skipped() {
        let text = "Inter-| Receive | Transmit\n face |bytes packets\n\
                    lo: 5 1 0 0 0 0 0 0 5 1 0 0 0 0 0 0\n\
                    veth1a: 5 1 0 0 0 0 0 0 5 1 0 0 0 0 0 0\n\
                    end0:9000000000 1 2 3 4 5 6 7 800 9 0 0 0 0 0 0\n";
        assert_eq!(parsed(parse, text), "end0.received=9000000000 end0.sent=800");
    }
}

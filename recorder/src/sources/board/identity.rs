//! Identifies the board, its chip and its NPU driver.

use std::path::Path;

use tachograph_schema::Attributes;

use crate::sources::sensor::read_text;

/// Returns those of the attributes `board`, `soc` and `npu_driver` that can be read.
pub fn identity(sysroot: &Path) -> Attributes {
    let mut attributes = Attributes::new();
    let fields = [
        ("board", device_tree(sysroot, "model")),
        ("soc", soc(sysroot)),
        ("npu_driver", npu_driver(sysroot)),
    ];
    for (name, value) in fields {
        if let Some(value) = value {
            attributes.set(name, &*value);
        }
    }
    attributes
}

pub fn soc(sysroot: &Path) -> Option<Vec<u8>> {
    soc_in(&device_tree(sysroot, "compatible")?).map(<[u8]>::to_vec)
}

fn device_tree(sysroot: &Path, property: &str) -> Option<Vec<u8>> {
    let roots = ["proc/device-tree", "sys/firmware/devicetree/base"];
    roots.into_iter().find_map(|root| read_text(sysroot.join(root).join(property)))
}

pub fn npu_driver(sysroot: &Path) -> Option<Vec<u8>> {
    let paths =
        ["sys/module/rknpu/version", "proc/rknpu/version", "sys/kernel/debug/rknpu/version"];
    let text = paths.into_iter().find_map(|path| read_text(sysroot.join(path)))?;
    Some(version_in(&text).to_vec())
}

/// Extracts the chip from a `compatible` list, where it comes last: `maker,board`, NUL,
/// `rockchip,rk3588`.
fn soc_in(compatible: &[u8]) -> Option<&[u8]> {
    let last = compatible.rsplit(|&byte| byte == 0).find(|entry| !entry.is_empty())?;
    last.rsplit(|&byte| byte == b',').next()
}

fn version_in(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"RKNPU driver: v").unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chip_comes_last() {
        assert_eq!(soc_in(b"rockchip,rk3576-evb1\0rockchip,rk3576\0"), Some(&b"rk3576"[..]));
    }

    #[test]
    fn both_forms_of_the_version_agree() {
        assert_eq!(version_in(b"RKNPU driver: v0.9.6"), b"0.9.6");
        assert_eq!(version_in(b"0.9.6"), b"0.9.6");
    }
}

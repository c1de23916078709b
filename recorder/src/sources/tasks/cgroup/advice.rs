//! Why a cgroup lacks some of its files, and what to do about it.

use std::path::Path;

use crate::os::kernel_file::words;
use crate::sources::sensor::read_text;

/// Why the files of a controller would be absent, or `cpu.stat` if no controller is given.
pub fn why_absent(folder: &Path, controller: Option<&str>) -> String {
    let Some(controller) = controller else {
        return match is_root(folder) {
            true => "the root cgroup has no cpu.stat before Linux 5.8: use --all".to_owned(),
            false => "it has been removed, or has no cpu.stat".to_owned(),
        };
    };
    let has_controller = |cgroup: &Path| {
        let list = read_text(cgroup.join("cgroup.controllers")).unwrap_or_default();
        words(&list).any(|word| word == controller.as_bytes())
    };
    if is_root(folder) {
        "the root cgroup is the whole machine, and has no limits or memory figures".to_owned()
    } else if has_controller(folder) && controller == "cpu" {
        "the kernel needs CONFIG_CFS_BANDWIDTH".to_owned()
    } else if folder.ancestors().any(|cgroup| is_root(cgroup) && !has_controller(cgroup)) {
        format!(
            "cgroup version 2 has no {controller} controller here, because version 1 has it or \
             the kernel lacks it: see `tacho-record probe`"
        )
    } else {
        format!("its parent's cgroup.subtree_control does not enable {controller}")
    }
}

/// The top of a container's cgroup namespace is not the root, and has `cgroup.events` as all
/// other cgroups do.
fn is_root(folder: &Path) -> bool {
    folder.join("cgroup.controllers").exists()
        && !folder.join("cgroup.events").exists()
        && !folder.join("../cgroup.procs").exists()
}

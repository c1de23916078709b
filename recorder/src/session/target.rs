//! All that is recorded of the target: its tasks, and the memory maps of its processes.

use tachograph_schema::Writer;

use crate::cli::options::Options;
use crate::os::clock;
use crate::sources::maps::{self, Maps};
use crate::sources::tasks::ProcessTree;
use crate::sources::{Availability, Source};

pub struct Target {
    pub tree: ProcessTree,
    maps: Option<Maps>,
}

impl Target {
    pub fn new(capture: &mut Writer, tree: ProcessTree, options: &Options) -> Self {
        let now_us = clock::now_us();
        let (procfs, models) = (options.procfs.clone(), options.models.clone());
        let config = maps::Config { procfs, models, once: options.once };
        let maps = (!options.no_maps).then(|| Maps::new(capture, config, now_us)).transpose();
        let maps = maps.unwrap_or_else(|error| {
            let reason = format!("cannot start a thread: {error}");
            Availability::new("smaps").set_missing(capture, now_us, &reason);
            None
        });
        Target { tree, maps }
    }
}

impl Source for Target {
    fn interval_us(&self) -> i64 {
        self.tree.interval_us()
    }

    fn sample(&mut self, capture: &mut Writer, now_us: i64) {
        self.tree.sample(capture, now_us);
        if let Some(maps) = &mut self.maps {
            maps.sample(capture, self.tree.live_processes(), now_us);
        }
    }

    fn finish(&mut self, capture: &mut Writer, now_us: i64) {
        self.tree.finish(capture, now_us);
        if let Some(maps) = &mut self.maps {
            maps.finish(capture, self.tree.live_processes(), now_us);
        }
    }
}

//! Where the memory is. These structs are `memory --format json`: their fields are a contract.

pub mod audit;
pub mod reading;
pub mod residence;

use indexmap::IndexMap;
use serde::Serialize;

use self::reading::Reading;
use self::residence::Residence;
use super::figures::{tidy, tree_peak_rss, whole};
use super::trend;
use crate::load::{Micros, Piece, Recording, Track, seconds};

#[derive(Serialize)]
pub struct Memory {
    pub simulated: bool,
    #[serde(flatten)]
    pub reading: Reading,
    pub run: Run,
    pub model: Option<Residence>,
}

/// What the readings say of the whole window.
#[derive(Serialize)]
pub struct Run {
    pub peak_pss_bytes: Option<i64>,
    pub peak_s: f64,
    /// Between readings too, as in the summary.
    pub peak_rss_bytes: Option<i64>,
    pub classes: IndexMap<&'static str, Course>,
    pub readings: Option<i64>,
    pub readings_cpu_s: Option<f64>,
}

/// How the RSS of one class went.
#[derive(Debug, Serialize)]
pub struct Course {
    pub first_rss_bytes: i64,
    pub last_rss_bytes: i64,
    pub peak_rss_bytes: i64,
    pub growth_bytes_per_s: Option<i64>,
}

impl Run {
    pub fn new(recording: &Recording, peak_time: Micros) -> Self {
        let cost = |metric| recording.the("maps_reader")?.total(metric);
        Run {
            peak_pss_bytes: peak(recording).map(|peak| whole(peak.stats.max)),
            peak_s: seconds(peak_time),
            peak_rss_bytes: tree_peak_rss(recording).map(whole),
            classes: courses(recording),
            readings: cost("readings").map(whole),
            readings_cpu_s: cost("cpu").map(tidy),
        }
    }
}

/// Every class, or none if no maps were read.
pub fn courses(recording: &Recording) -> IndexMap<&'static str, Course> {
    let course = |rss: &Track| {
        Some(Course {
            first_rss_bytes: whole(rss.pieces().first()?.stats.mean()),
            last_rss_bytes: whole(rss.last()?),
            peak_rss_bytes: whole(rss.stats()?.max),
            growth_bytes_per_s: trend::growth(rss).map(whole),
        })
    };
    recording.rss_by_class().filter_map(|(class, rss)| Some((class, course(rss)?))).collect()
}

/// Where the tree's PSS was first at its highest.
pub fn peak(recording: &Recording) -> Option<Piece> {
    let pieces = recording.tree_pss()?.pieces().iter().copied();
    pieces.reduce(|peak, later| if later.stats.max > peak.stats.max { later } else { peak })
}

//! What the report is made from.

use crate::analysis::marker_bands::MarkerChartBand;
use crate::analysis::summary::Summary;
use crate::analysis::timeline::{TaskUsage, Timeline};
use crate::load::Recording;

/// The results of analysing one run.
pub struct RunResults<'a> {
    /// The label from [`run_labels`](super::run_labels), which is safe to display.
    pub label: &'a str,
    pub recording: &'a Recording,
    pub summary: &'a Summary,
    pub timeline: &'a Timeline,
    pub bands: &'a [MarkerChartBand<'a>],
    pub task_usage: &'a TaskUsage<'a>,
}

//! Data files and the gnuplot scripts that draw them.

pub mod cpu;
pub mod log;
pub mod overview;
mod sheet;

use crate::analysis::marker_bands::MarkerBand;
use crate::render::gnuplot::Drawing;

/// A picture, as the two files that make it.
pub struct Plot {
    pub data: String,
    pub script: String,
}

/// What those files and the picture are called.
pub struct Names {
    pub data: &'static str,
    pub drawing: Drawing,
}

/// What stands above a picture.
pub struct Heading<'a> {
    pub title: String,
    pub detail: String,
    /// Such as that the capture is simulated.
    pub cautions: Vec<String>,
    /// Each has a row of its own, and shades the panels below.
    pub bands: Vec<MarkerBand<'a>>,
}

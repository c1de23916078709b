//! One figure on both sides, as `diff` and `check` both give it.

use serde::Serialize;

use super::measure::Measure;
use super::noise::{Shift, Spread};

#[derive(Serialize)]
pub struct Comparison {
    /// Each is `None` if no run of that side has the figure.
    pub base: Option<Spread>,
    pub new: Option<Spread>,
    /// Known where both are.
    #[serde(flatten)]
    pub shift: Option<Shift>,
    #[serde(skip)]
    pub measure: Measure,
}

impl Comparison {
    /// From the figure's value in each run that has it.
    pub fn new(base: Vec<f64>, new: Vec<f64>, measure: Measure) -> Self {
        let (base, new) = (Spread::of(base), Spread::of(new));
        let shift = base.zip(new).map(|(base, new)| Shift::new(&base, &new));
        Comparison { base, new, shift, measure }
    }
}

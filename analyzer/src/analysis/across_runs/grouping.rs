//! Groups runs by their labels, and computes each group's statistics, with polars' eager API.
//!
//! polars' own crates are built without optimisation, so the frames have one row for each run and
//! no more. The lengths of a phase can number millions. They go through the kernels for integers,
//! which are generic and therefore compiled, and optimised, as part of this crate.

use anyhow::Result;
use polars::prelude::*;
use rayon::prelude::*;

use crate::load::{Micros, Recording, seconds};

/// The column that holds a run's position in the caller's list.
const RUN: &str = "run";

/// A row for each run and a column for each metric. A value that a run lacks is null.
pub struct MetricTable(DataFrame);

/// The runs that have the same labels.
pub struct RunGroup {
    /// The positions of the runs, in the order in which they were given. There is at least one.
    pub runs: Vec<usize>,
    /// The spread of each metric, or `None` if no run of the group has it.
    pub spreads: Vec<Option<Spread>>,
}

/// The distribution of one metric over the runs that have it. Percentiles are interpolated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub count: usize,
    pub mean: f64,
    pub min: f64,
    pub max: f64,
    pub p50: f64,
    pub p95: f64,
    /// The sample standard deviation, which needs two runs.
    pub stddev: Option<f64>,
}

impl MetricTable {
    /// `value` receives the position of a run and that of a metric.
    pub fn new(
        run_count: usize,
        metric_count: usize,
        value: impl Fn(usize, usize) -> Option<f64>,
    ) -> Result<Self> {
        let column = |metric| {
            let values = (0..run_count).map(|run| value(run, metric));
            Float64Chunked::from_iter_options(format!("metric {metric}").into(), values)
                .into_column()
        };
        let columns = [run_column(0..run_count)].into_iter().chain((0..metric_count).map(column));
        Ok(MetricTable(DataFrame::new(run_count, columns.collect())?))
    }

    /// Groups some of the runs by `key_count` labels each. `label` receives the position of a run
    /// and that of a key. A missing label is a value of its own. Groups are in order of their first
    /// runs.
    pub fn group_by<'a>(
        &self,
        runs: &[usize],
        key_count: usize,
        label: impl Fn(usize, usize) -> Option<&'a str>,
    ) -> Result<Vec<RunGroup>> {
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        let keys = Vec::from_iter((0..key_count).map(|key| PlSmallStr::from(format!("key {key}"))));
        let mut columns = vec![run_column(runs.iter().copied())];
        for (key, name) in keys.iter().enumerate() {
            let labels = runs.iter().map(|&run| label(run, key));
            columns.push(StringChunked::from_iter_options(name.clone(), labels).into_column());
        }
        // A sum depends on the order of its terms, which must not depend on the number of cores.
        let in_order = JoinArgs { maintain_order: MaintainOrderJoin::Left, ..JoinArgs::default() };
        let labels = DataFrame::new(runs.len(), columns)?;
        let joined = labels.join(&self.0, [RUN], [RUN], in_order, None)?;
        let groups =
            if keys.is_empty() { vec![joined] } else { joined.partition_by_stable(keys, false)? };
        groups.into_par_iter().map(RunGroup::new).collect()
    }
}

fn run_column(runs: impl Iterator<Item = usize>) -> Column {
    Int64Chunked::from_vec(RUN.into(), runs.map(|run| run as i64).collect()).into_column()
}

impl RunGroup {
    fn new(rows: DataFrame) -> Result<Self> {
        let runs = rows.column(RUN)?.i64()?.into_no_null_iter().map(|run| run as usize).collect();
        let metrics = rows.columns().iter().filter(|column| column.name() != RUN);
        let spreads = metrics.map(|column| Spread::new(column.f64()?)).collect::<Result<_>>()?;
        Ok(RunGroup { runs, spreads })
    }
}

impl Spread {
    fn new(values: &Float64Chunked) -> Result<Option<Self>> {
        let count = values.len() - values.null_count();
        let quantiles = values.quantiles(&[0.0, 0.5, 0.95, 1.0], QuantileMethod::Linear)?;
        let (&[Some(min), Some(p50), Some(p95), Some(max)], Some(mean)) =
            (quantiles.as_slice(), values.mean())
        else {
            return Ok(None);
        };
        let stddev = (count > 1).then(|| values.std(1)).flatten();
        Ok(Some(Spread { count, mean, min, max, p50, p95, stddev }))
    }
}

/// The runs of one phase in one recording.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PhaseLengths {
    /// The length of each run that the summary's percentiles include.
    pub complete: Vec<Micros>,
    /// The number of the other runs, which never ended or were cut by the window.
    pub unfinished: usize,
}

impl PhaseLengths {
    /// Returns `None` if the recording has no such phase.
    pub fn of(recording: &Recording, phase: &str) -> Option<Self> {
        let runs = &recording.markers.phases.get(phase)?.runs;
        let complete = runs.iter().filter(|run| !run.is_open && !run.is_clipped);
        let complete = Vec::from_iter(complete.map(|run| run.span.length()));
        Some(PhaseLengths { unfinished: runs.len() - complete.len(), complete })
    }
}

/// The complete runs of a phase in several recordings, taken together.
pub enum PooledLengths {
    /// Every length is under 71 minutes. Each quantile copies them all, so their size decides the
    /// speed.
    Short(UInt32Chunked),
    Long(Int64Chunked),
}

impl PooledLengths {
    pub fn new<'a>(recordings: impl Iterator<Item = &'a PhaseLengths>) -> Self {
        let parts = Vec::from_iter(recordings.map(|lengths| lengths.complete.as_slice()));
        let mut short = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
        for part in &parts {
            if part.iter().any(|&length| u32::try_from(length).is_err()) {
                return Self::Long(Int64Chunked::from_vec(PlSmallStr::EMPTY, parts.concat()));
            }
            short.extend(part.iter().map(|&length| length as u32));
        }
        Self::Short(UInt32Chunked::from_vec(PlSmallStr::EMPTY, short))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Short(lengths) => lengths.len(),
            Self::Long(lengths) => lengths.len(),
        }
    }

    /// Uses the nearest-rank method, as the summary does. polars calls that "equiprobable".
    pub fn quantiles_s<const N: usize>(&self, quantiles: [f64; N]) -> Result<[Option<f64>; N]> {
        // Selecting each by itself is faster than polars' method for several, which sorts.
        let select = |&quantile: &f64| match self {
            Self::Short(lengths) => lengths.quantile(quantile, QuantileMethod::Equiprobable),
            Self::Long(lengths) => lengths.quantile(quantile, QuantileMethod::Equiprobable),
        };
        let lengths = quantiles.par_iter().map(select).collect::<PolarsResult<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| lengths[index].map(|length| seconds(length as Micros))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_labels_form_a_group_and_missing_values_are_not_zero() {
        let rows = [
            (Some("a"), Some(1.0)),
            (None, None),
            (Some("a"), None),
            (Some("left out"), Some(99.0)),
            (Some("a"), Some(4.0)),
            (Some(""), Some(7.0)),
        ];
        let table = MetricTable::new(rows.len(), 1, |run, _| rows[run].1).unwrap();
        let groups = table.group_by(&[0, 1, 2, 4, 5], 1, |run, _| rows[run].0).unwrap();
        let runs = Vec::from_iter(groups.iter().map(|group| group.runs.as_slice()));
        assert_eq!(runs, [&[0, 2, 4][..], &[1], &[5]]);
        let Spread { count, mean, min, max, p50, p95, stddev } = groups[0].spreads[0].unwrap();
        assert_eq!((count, mean, min, max, p50), (2, 2.5, 1.0, 4.0, 2.5));
        assert!((p95 - 3.85).abs() < 1e-12 && (stddev.unwrap() - 4.5_f64.sqrt()).abs() < 1e-12);
        assert_eq!(groups[1].spreads, [None]);
        assert_eq!(groups[2].spreads[0].unwrap().stddev, None);
    }

    #[test]
    fn pooled_percentiles_have_the_nearest_rank_for_every_count() {
        // A unit of a minute takes the larger counts beyond what `Short` can hold.
        for count in 1..=400_u64 {
            let complete = (1..=count).map(|rank| rank as Micros * 60_000_000).rev().collect();
            let pooled = PooledLengths::new([PhaseLengths { complete, unfinished: 0 }].iter());
            let expected =
                [50, 95, 99, 100].map(|it| Some(60.0 * (count * it).div_ceil(100) as f64));
            assert_eq!(pooled.quantiles_s([0.5, 0.95, 0.99, 1.0]).unwrap(), expected, "{count}");
        }
        assert_eq!(PooledLengths::new([].iter()).quantiles_s([0.5]).unwrap(), [None]);
    }
}

//! Draws `cpu.png`, which has a panel for each busy task, with user time stacked on system time.

use super::{Heading, MUTED_COLOUR, Multiplot, Plot, PlotFiles, PlotLayout};
use crate::analysis::cpu_usage::{BusiestTasks, CpuUsage, CurveSubject, UsageCurve};
use crate::format::text::shorten;
use crate::format::units::{counted, known, seconds};
use crate::render::chart::PALETTE;
use crate::render::gnuplot::ScriptFiles;

pub const FILES: PlotFiles = PlotFiles {
    data: "cpu.dat",
    gnuplot: ScriptFiles { script: "plot-cpu.gnuplot", image: "cpu.png" },
};
/// The plot has one time step for each pixel.
pub const STEPS: usize = 1400;

pub fn plot(heading: &Heading, busiest: &BusiestTasks) -> Plot {
    let panels = busiest.curves.len();
    let layout =
        PlotLayout { width: 1500, right_margin: 30, panel_heights: vec![120; panels.max(1)] };
    let mut multiplot = Multiplot::new(&FILES, layout, heading, &busiest.steps);
    multiplot.command(&format!(
        "set format y \"%.10g%%\"\n\
         set style fill solid noborder\n\
         set key at graph 1,1 bottom right horizontal maxrows 1 samplen 1 Left reverse \
         textcolor \"{MUTED_COLOUR}\""
    ));
    for curve in &busiest.curves {
        let title = title(curve);
        let total = |usage: &CpuUsage| usage.user + usage.system;
        let values = || curve.values.iter().map(Option::as_ref);
        let all = multiplot
            .column(&format!("{title}: user and system"), values().map(|it| it.map(total)));
        let system =
            multiplot.column(&format!("{title}: system"), values().map(|it| Some(it?.system)));
        let area = |column, name, colour| {
            format!(
                "using 1:(0):{column} with filledcurves linecolor \"{colour}\" title \"{name}\""
            )
        };
        let areas = [area(all, "user", PALETTE[0]), area(system, "system", PALETTE[1])];
        multiplot.panel(&title, (0.0, values().flatten().map(total).fold(100.0, f64::max)), &areas);
        multiplot.command("unset key");
    }
    if panels == 0 {
        multiplot.panel("No process was recorded", (0.0, 100.0), &[]);
    }
    multiplot.finish()
}

fn title(curve: &UsageCurve) -> String {
    let subject = match curve.of {
        CurveSubject::Task(task) => {
            let main = if task.is_root { " (main)" } else { "" };
            format!("{} {}{main}", task.key, shorten(&task.entity.label(), 60))
        }
        CurveSubject::OtherProcesses(count) => counted(count, "other process", "other processes"),
        CurveSubject::OtherThreads(count) => counted(count, "other thread", "other threads"),
    };
    format!("{subject} · {}", known(curve.cpu_s, seconds))
}

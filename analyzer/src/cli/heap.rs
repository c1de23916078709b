//! `tacho heap`

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;

use super::ExitStatus;
use crate::cli::{messages, stdout};
use crate::import::heap::{self, HeapInputs, HeapProfile};
use crate::output;
use crate::render::gnuplot;
use crate::render::import::heap::{plot, text};

#[derive(clap::Args)]
pub struct Args {
    /// PyPy heap dump, heaptrack file or massif file, optionally compressed with gzip or zstd (`-`
    /// for stdin)
    dump: PathBuf,

    /// PyPy's table of type names [default: typeids.txt in the dump's folder]
    typeids: Option<PathBuf>,

    /// Output format. JSON always includes every row and the size histogram, regardless of --top
    /// and --sizes
    #[arg(long, value_enum, default_value_t = HeapOutputFormat::Text)]
    format: HeapOutputFormat,

    /// Show the histogram of object sizes
    #[arg(long)]
    sizes: bool,

    /// Show how much memory each type keeps alive, and the reference paths to the objects that keep
    /// the most alive. Needs a PyPy dump, and about 100 bytes of memory per object
    #[arg(long)]
    retained: bool,

    /// Show how the heap has changed since this earlier file
    #[arg(long, value_name = "DUMP")]
    baseline: Option<PathBuf>,

    /// Treat this function as an allocator, and attribute its allocations to its caller. A trailing
    /// `*` matches any text (repeatable)
    #[arg(long = "alloc-fn", value_name = "NAME")]
    alloc_fns: Vec<String>,

    /// Show only the N largest rows of each table [default: all rows of a PyPy histogram, otherwise
    /// 20]
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    /// Also plot the histograms to DIR/heap.png, and write the gnuplot script to DIR/heap.gnuplot
    #[arg(long, value_name = "DIR")]
    plot: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum HeapOutputFormat {
    Text,
    Json,
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        let (heap, warnings) = heap::load(&HeapInputs {
            dump: &self.dump,
            type_table: self.typeids.as_deref(),
            baseline: self.baseline.as_deref(),
            retained: self.retained,
            alloc_fns: &self.alloc_fns,
        })?;
        warnings.iter().for_each(messages::warn);
        // The plot is written first, because the command ends if the reader of stdout closes the
        // pipe.
        if let Some(folder) = &self.plot {
            self.draw(&heap, folder)?;
        }
        let options = text::HeapTextOptions { sizes: self.sizes, top: self.top };
        match self.format {
            HeapOutputFormat::Text => stdout::print(&text::render(&heap, &options))?,
            HeapOutputFormat::Json => stdout::print_json(&heap)?,
        }
        Ok(ExitStatus::Success)
    }

    fn draw(&self, heap: &HeapProfile, folder: &Path) -> Result<()> {
        stdout::ensure_folder(folder, "--plot")?;
        let (script, image) = (folder.join(plot::FILES.script), folder.join(plot::FILES.image));
        for input in [&self.dump].into_iter().chain(&self.typeids).chain(&self.baseline) {
            output::ensure_distinct(&script, input)?;
            output::ensure_distinct(&image, input)?;
        }
        output::write_text(&script, &plot::script(heap))?;
        match gnuplot::draw(folder, &[plot::FILES])? {
            Some(warning) => messages::warn(warning),
            None => messages::note(format_args!("wrote {}", image.display())),
        }
        Ok(())
    }
}

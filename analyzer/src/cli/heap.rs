//! `tacho heap`

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;

use super::Status;
use crate::cli::messages;
use crate::import::heap::{self, Heap, Request, plot, text};
use crate::output;
use crate::render::gnuplot;

#[derive(clap::Args)]
pub struct Args {
    /// A PyPy heap dump, a heaptrack file or a massif file: plain, gzip or zstd. `-` is stdin
    dump: PathBuf,

    /// PyPy's type table [default: typeids.txt beside the dump]
    typeids: Option<PathBuf>,

    /// JSON has every row and the sizes, whatever --top and --sizes say
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// Show the histogram of object sizes
    #[arg(long)]
    sizes: bool,

    /// Show what each type keeps alive, and paths to the largest holders. PyPy only; takes about
    /// 100 bytes of memory an object
    #[arg(long)]
    retained: bool,

    /// Show what grew since this earlier file
    #[arg(long, value_name = "DUMP")]
    baseline: Option<PathBuf>,

    /// Treat this function as an allocator, so that its caller is the site. A trailing `*` matches
    /// any text (repeatable)
    #[arg(long = "alloc-fn", value_name = "NAME")]
    alloc_fns: Vec<String>,

    /// Show the N largest rows of each table [default: all of a PyPy histogram, otherwise 20]
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    /// Also draw the histograms as DIR/heap.png, with the script DIR/heap.gnuplot
    #[arg(long, value_name = "DIR")]
    plot: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        let (heap, warnings) = heap::load(&Request {
            dump: &self.dump,
            type_table: self.typeids.as_deref(),
            baseline: self.baseline.as_deref(),
            retained: self.retained,
            alloc_fns: &self.alloc_fns,
        })?;
        warnings.iter().for_each(messages::warn);
        // First, since a reader that closes the pipe ends the command.
        if let Some(folder) = &self.plot {
            self.draw(&heap, folder)?;
        }
        let options = text::Options { sizes: self.sizes, top: self.top };
        match self.format {
            Format::Text => output::print(&text::render(&heap, &options))?,
            Format::Json => output::print_json(&heap)?,
        }
        Ok(Status::Fine)
    }

    fn draw(&self, heap: &Heap, folder: &Path) -> Result<()> {
        output::ensure_folder(folder, "--plot")?;
        let (script, picture) =
            (folder.join(plot::DRAWING.script), folder.join(plot::DRAWING.picture));
        for input in [&self.dump].into_iter().chain(&self.typeids).chain(&self.baseline) {
            output::ensure_distinct(&script, input)?;
            output::ensure_distinct(&picture, input)?;
        }
        output::write_text(&script, &plot::script(heap))?;
        if gnuplot::draw(folder, &[plot::DRAWING])? {
            messages::note(format_args!("wrote {}", picture.display()));
        }
        Ok(())
    }
}

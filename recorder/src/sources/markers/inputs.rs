//! Opening the files that the options name as sources of markers.

use std::io;
use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, Result};

use super::file::MarkerFile;
use super::tail::Tail;
use crate::cli::options::{Mode, Options};
use crate::messages;

/// The file of `--marks`, or else a temporary one for a launched command.
pub fn marker_file(options: &Options) -> Result<Option<(MarkerFile, Tail)>> {
    let follow = |file: MarkerFile| Tail::from_end(file.path.clone()).map(|tail| (file, tail));
    if let Some(path) = &options.marks {
        let named = locate(path, options).and_then(MarkerFile::named).and_then(follow);
        return named.map(Some).with_context(|| format!("cannot use --marks {}", path.display()));
    }
    if options.mode() != Mode::Launch {
        return Ok(None);
    }
    let temporary = MarkerFile::temporary(options.is_streamed()).and_then(follow);
    if let Err(error) = &temporary {
        messages::note(format_args!(
            "not recording markers: cannot make a temporary file: {error}. Set TMPDIR, or give \
             --marks"
        ));
    }
    Ok(temporary.ok())
}

pub fn logs(options: &Options) -> Result<Vec<Tail>> {
    let follow = |path: &PathBuf| {
        let tail = locate(path, options).and_then(Tail::from_end);
        tail.with_context(|| format!("cannot use --watch-log {}", path.display()))
    };
    options.logs.iter().map(follow).collect()
}

/// The command may change its folder, so it must be told a whole path.
fn locate(path: &Path, options: &Options) -> io::Result<PathBuf> {
    let path = absolute(path)?;
    if options.output.as_ref().is_some_and(|output| absolute(output).is_ok_and(|it| it == path)) {
        return Err(io::Error::other("it is also the capture"));
    }
    Ok(path)
}

//! Which frame of a stack is the site of an allocation.
//!
//! The innermost frames are the same for most of a program: `operator new`, called by a standard
//! container. The site is the first frame beyond such wrappers. In a stripped library that frame
//! often has no name, and the exported function that led to it is the site instead.

use crate::import::heap::histogram::Row;

/// What decides whether a frame is a site. It holds no text, since a short line of a file can
/// refer to a name of megabytes.
#[derive(Clone, Copy)]
pub struct Role {
    pub is_wrapper: bool,
    pub is_unnamed: bool,
    /// The reader's number for the library or program, if the frame has no source line.
    pub module: Option<usize>,
}

impl Role {
    /// The role of [`Frame::no_stack`], which any caller replaces.
    pub const NO_STACK: Role = Role { is_wrapper: true, is_unnamed: false, module: None };

    /// Whether the search for the site goes on from this frame to its direct caller.
    pub fn gives_way_to(self, caller: Role) -> bool {
        self.is_wrapper || self.is_unnamed && self.module.is_some() && self.module == caller.module
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: String,
    /// `file:line`, or else the library or program.
    pub location: Option<String>,
}

impl Frame {
    pub fn named(function: &str, location: Option<&str>) -> Self {
        Frame { function: function.to_owned(), location: location.map(str::to_owned) }
    }

    /// Stands in where a file gives no frame.
    pub fn no_stack() -> Self {
        Frame::named("<no stack>", None)
    }

    /// A frame without a symbol goes by its module, which is the same from run to run.
    pub fn unnamed(module: Option<&str>) -> Self {
        let function = match module {
            Some(module) => format!("<unnamed in {}>", file_name(module)),
            None => "<unnamed>".to_owned(),
        };
        Frame { function, location: module.map(str::to_owned) }
    }

    pub fn row(&self, count: Option<u64>, bytes: u64) -> Row {
        let (name, location) = (self.function.clone(), self.location.clone());
        Row { name, location, count, bytes, ..Row::default() }
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

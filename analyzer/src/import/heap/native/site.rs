//! Decides which frame of a stack is reported as the allocation site.
//!
//! Most of a program's stacks have the same innermost frames, such as `operator new` called by a
//! standard container. The allocation site is the first frame outside such wrappers. In a stripped
//! library that frame often has no name, so the exported function that led to it is used instead.
//!
//! For example, in the stack `malloc`, `std::vector::push_back`, an unnamed frame in libfoo,
//! `foo_load` in libfoo, `main`, the allocation site is `foo_load`.

use crate::import::heap::histogram::HeapHistogramRow;

/// The properties of a frame that decide whether it is an allocation site. This holds no text,
/// because a short line in a file can refer to a name that is megabytes long.
#[derive(Clone, Copy)]
pub struct FrameProperties {
    pub is_wrapper: bool,
    pub is_unnamed: bool,
    /// The parser's number for the library or executable, if the frame has no source line.
    pub module: Option<usize>,
}

impl FrameProperties {
    /// The properties of [`AllocationSite::no_stack`], which any caller replaces as the site.
    pub const NO_STACK: FrameProperties =
        FrameProperties { is_wrapper: true, is_unnamed: false, module: None };

    /// Returns whether the search for the site continues from this frame to its direct caller.
    pub fn defers_to(self, caller: FrameProperties) -> bool {
        self.is_wrapper || self.is_unnamed && self.module.is_some() && self.module == caller.module
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AllocationSite {
    pub function: String,
    /// The `file:line` if it is known, or else the path of the library or executable.
    pub location: Option<String>,
}

impl AllocationSite {
    pub fn named(function: &str, location: Option<&str>) -> Self {
        AllocationSite { function: function.to_owned(), location: location.map(str::to_owned) }
    }

    /// Returns the placeholder for an allocation that has no frames in the file.
    pub fn no_stack() -> Self {
        AllocationSite::named("<no stack>", None)
    }

    /// Names a frame without a symbol after its module, which unlike its address is the same in
    /// every run.
    pub fn unnamed(module: Option<&str>) -> Self {
        let function = match module {
            Some(module) => format!("<unnamed in {}>", file_name(module)),
            None => "<unnamed>".to_owned(),
        };
        AllocationSite { function, location: module.map(str::to_owned) }
    }

    pub fn row(&self, count: Option<u64>, bytes: u64) -> HeapHistogramRow {
        let (name, location) = (self.function.clone(), self.location.clone());
        HeapHistogramRow { name, location, count, bytes, ..HeapHistogramRow::default() }
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

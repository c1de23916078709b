//! Which frame of a stack to blame for an allocation.
//!
//! The innermost frames are the same for most of a program: `operator new`, called by a standard
//! container. The site is the first frame beyond those. In a stripped library that frame often has
//! no name, and gives way to the exported function that led to it.

use crate::heap::histogram::Row;

const ALLOCATORS: &[&str] = &[
    "aligned_alloc",
    "calloc",
    "malloc",
    "memalign",
    "posix_memalign",
    "realloc",
    "reallocarray",
    "strdup",
    "strndup",
    "xcalloc",
    "xmalloc",
    "xrealloc",
    "xstrdup",
];
const LIBRARY_PREFIXES: &[&str] = &[
    "std::",
    "__gnu_cxx::",
    "alloc::",
    "core::",
    "hashbrown::",
    "rust_alloc",
    "rust_realloc",
    "rdl_",
    "PyMem_",
    "PyObject_Calloc",
    "PyObject_Malloc",
    "PyObject_Realloc",
];
/// massif gives an inlined function no namespace and its file no folder, so only the file's name
/// shows that it is from the C++ library. The rest of those files begin `stl_` or end `.tcc`.
const LIBRARY_HEADERS: &[&str] = &[
    "alloc_traits.h",
    "allocated_ptr.h",
    "allocator.h",
    "basic_string.h",
    "forward_list.h",
    "hashtable.h",
    "hashtable_policy.h",
    "new_allocator.h",
    "shared_ptr.h",
    "shared_ptr_base.h",
    "std_function.h",
    "std_thread.h",
    "unique_ptr.h",
    "unordered_map.h",
    "unordered_set.h",
];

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

    /// A frame without a symbol does, to a caller in the same module.
    pub fn gives_way_to(&self, caller: &Frame) -> bool {
        self.function.starts_with("<unnamed in ") && self.location == caller.location
    }

    pub fn allocates_for_its_caller(&self) -> bool {
        let file_and_line = self.location.as_deref().and_then(|place| place.rsplit_once(':'));
        is_allocator(&self.function) || file_and_line.is_some_and(|(file, _)| is_library_file(file))
    }

    pub fn row(&self, count: Option<u64>, bytes: u64) -> Row {
        let (name, location) = (self.function.clone(), self.location.clone());
        Row { name, location, count, bytes, ..Row::default() }
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether, by its name, a function is an allocator or part of a standard library.
pub fn is_allocator(function: &str) -> bool {
    let name = qualified_name(function).trim_start_matches('<');
    let plain = name.trim_start_matches('_');
    function.starts_with("operator new")
        || ALLOCATORS.contains(&plain)
        || LIBRARY_PREFIXES.iter().any(|start| name.starts_with(start) || plain.starts_with(start))
}

/// Whether a source file is part of the C++ or the Rust standard library.
pub fn is_library_file(file: &str) -> bool {
    if file.contains('/') {
        return file.contains("/include/c++/") || file.starts_with("/rustc/");
    }
    LIBRARY_HEADERS.contains(&file) || file.starts_with("stl_") || file.ends_with(".tcc")
}

/// A function without its parameters, and without the return type that a template's name has.
fn qualified_name(function: &str) -> &str {
    let (mut start, mut depth) = (0, 0);
    for (at, c) in function.char_indices() {
        match c {
            '<' => depth += 1,
            '>' => depth -= 1,
            ' ' if depth == 0 && !function[..at].ends_with("operator") => start = at + 1,
            '(' if depth == 0 => return &function[start..at],
            _ => {}
        }
    }
    &function[start..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_allocators_and_standard_libraries_are_passed_over() {
        for (function, location, passed_over) in [
            ("operator new[](unsigned long)", "/lib/libstdc++.so.6", true),
            ("void std::vector<int, A<int> >::_M_realloc_insert<int>(int&&)", "/opt/app", true),
            ("std::vector<int, A<int> > app::load<int>(int)", "/opt/app", false),
            ("app::Cache::put(std::string const&)", "cache.cpp:12", false),
            ("(anonymous namespace)::grow()", "a.cpp:1", false),
            ("allocate", "new_allocator.h:137", true),
            ("allocate", "/src/app/allocator.h:9", false),
            ("allocate", "/usr/include/c++/12/bits/alloc_traits.h:464", true),
            ("__strdup", "strdup.c:42", true),
            ("malloc_weights", "model.c:3", false),
            ("_PyMem_RawMalloc", "obmalloc.c:101", true),
            ("<alloc::vec::Vec<T> as core::clone::Clone>::clone", "/opt/app", true),
        ] {
            let frame = Frame::named(function, Some(location));
            assert_eq!(frame.allocates_for_its_caller(), passed_over, "{function}");
        }
    }
}

//! Recognises functions that allocate on behalf of their callers: allocators, the wrappers around
//! them, and the containers of standard libraries.

use super::site::file_name;
use crate::format::symbol::{qualified_name, rust_impl, without_generics};

/// The names of wrapper functions, without leading underscores. A trailing `*` matches any text.
#[rustfmt::skip]
const WRAPPER_FUNCTIONS: &[&str] = &[
    // The C library.
    "aligned_alloc", "asprintf", "asprintf_chk", "calloc", "malloc", "memalign", "posix_memalign",
    "pvalloc", "realloc", "reallocarray", "strdup", "strndup", "valloc", "vasprintf",
    "vasprintf_chk", "vasprintf_internal", "wcsdup",
    // The functions with which glibc's asprintf grows its buffer.
    "IO_default_xsputn", "IO_padn", "IO_str_overflow", "outstring_func", "pad_func",
    "printf_buffer*", "vfprintf_internal",
    // System calls and their callers in glibc, which massif shows with --pages-as-heap.
    "brk", "mmap", "mmap64", "mremap", "sbrk", "alloc_new_heap", "arena_get2", "default_morecore",
    "glibc_morecore", "int_malloc", "int_memalign", "int_new_arena", "int_realloc", "mid_memalign",
    "mremap_chunk", "new_heap", "sysmalloc*", "tcache_init",
    // gnulib and libiberty.
    "x2nrealloc", "xcalloc", "xmalloc", "xmemdup", "xnmalloc", "xpalloc", "xrealloc",
    "xreallocarray", "xstrdup", "xstrndup", "xzalloc",
    // C++.
    "operator new", "operator new[]", "std::*", "gnu_cxx::*",
    // Rust. See also `RUST_CRATES`.
    "rdl_*", "rg_alloc*", "rg_realloc", "rust_alloc*", "rust_realloc*", "rustc::__*",
    // GLib.
    "g_aligned_alloc*", "g_array_*", "g_byte_array_*", "g_bytes_new*", "g_hash_table_*", "g_list_*",
    "g_malloc*", "g_memdup*", "g_ptr_array_*", "g_queue_*", "g_realloc*", "g_slice_*", "g_slist_*",
    "g_strconcat", "g_strdup*", "g_string_*", "g_strndup", "g_try_malloc*", "g_try_realloc*",
    "g_vasprintf",
    // CPython and NumPy.
    "PyDataMem_*", "PyMem_*", "PyObject_Calloc*", "PyObject_Malloc*", "PyObject_Realloc*",
    // FFmpeg, OpenSSL, OpenCV, Eigen, PyTorch, ggml and ONNX Runtime.
    "av_calloc", "av_malloc*", "av_realloc*", "av_strdup", "CRYPTO_malloc", "CRYPTO_realloc",
    "CRYPTO_zalloc", "cv::fastMalloc", "Eigen::internal::aligned_malloc", "c10::alloc_cpu",
    "ggml_aligned_malloc", "ggml_calloc", "ggml_malloc", "onnxruntime::AllocatorDefaultAlloc*",
    "onnxruntime::CPUAllocator::Alloc",
];

const RUST_CRATES: [&str; 4] = ["alloc::", "core::", "hashbrown::", "std::"];

/// Substrings of the paths of source files in the C++ and Rust standard libraries.
const LIBRARY_FOLDERS: [&str; 3] = ["/include/c++/", "/rust/deps/", "/hashbrown-"];
const RUST_LIBRARY_FOLDERS: [&str; 3] =
    ["library/alloc/src/", "library/core/src/", "library/std/src/"];

/// GLib's allocators have static helper functions, which can be recognised only by their files.
const GLIB_FILES: [&str; 2] = ["gmem.c", "gslice.c"];

/// massif reports an inlined function without its namespace and its file without the folder, so
/// only the file name shows that it is from the C++ library. Files that begin with `stl_` or end
/// with `.tcc` count too.
#[rustfmt::skip]
const CPP_HEADERS: &[&str] = &[
    "alloc_traits.h", "allocated_ptr.h", "allocator.h", "basic_string.h", "forward_list.h",
    "hashtable.h", "hashtable_policy.h", "new_allocator.h", "shared_ptr.h", "shared_ptr_base.h",
    "std_function.h", "std_thread.h", "unique_ptr.h", "unordered_map.h", "unordered_set.h",
];

/// The corresponding file names in Rust's library, without `.rs`. Files that begin with `spec_`
/// count too.
#[rustfmt::skip]
const RUST_MODULES: &[&str] = &[
    "alloc", "borrow", "boxed", "buffer", "bufreader", "bufwriter", "bytes", "c_str", "clone",
    "collect", "common", "convert", "counter", "cstring_array", "current", "entry", "env", "fmt",
    "fs", "function", "in_place_collect", "iterator", "linewriter", "linked_list", "list", "macros",
    "map", "mem", "mod", "mpsc", "node", "num", "once", "once_lock", "option", "os_str", "panic",
    "panicking", "path", "process", "range", "raw", "raw_vec", "rc", "result", "rt", "set", "slice",
    "small_c_string", "stack_overflow", "stdio", "str", "string", "sync", "thread_info", "unix",
    // hashbrown, which implements HashMap.
    "src/map", "src/raw", "src/raw/alloc", "src/raw/mod", "src/set",
];

/// The functions that are never reported as an allocation site: the built-in list, plus the
/// patterns from `--alloc-fn`.
#[derive(Clone, Copy, Default)]
pub struct AllocatorWrappers<'a> {
    pub extra: &'a [String],
}

impl AllocatorWrappers<'_> {
    pub fn contains(self, function: &str) -> bool {
        let name = qualified_name(function);
        let spellings = [function, name, without_generics(name)];
        is_built_in(name)
            || self.extra.iter().any(|pattern| spellings.iter().any(|name| matches(pattern, name)))
    }
}

/// Returns whether every function in this source file counts as a wrapper.
pub fn is_library_file(file: &str) -> bool {
    if GLIB_FILES.contains(&file_name(file)) {
        return true;
    }
    if !file.contains('/') {
        return CPP_HEADERS.contains(&file) || file.starts_with("stl_") || file.ends_with(".tcc");
    }
    // This prefix appears when the toolchain has the rust-src component.
    let in_rust = file.split_once("/rustlib/src/rust/").map_or(file, |(_, file)| file);
    file.starts_with("/rustc/")
        || LIBRARY_FOLDERS.iter().any(|folder| file.contains(folder))
        || RUST_LIBRARY_FOLDERS.iter().any(|folder| in_rust.starts_with(folder))
}

/// Returns whether a massif frame looks like inlined code from Rust's library. A program may have
/// files with the same names, so a function that has a module path is judged by that path instead.
pub fn is_inlined_rust_library(function: &str, file: &str) -> bool {
    let is_inlined = !function.starts_with('<') && !without_generics(function).contains("::");
    let is_library = |module: &str| RUST_MODULES.contains(&module) || module.starts_with("spec_");
    is_inlined && file.strip_suffix(".rs").is_some_and(is_library)
}

fn is_built_in(name: &str) -> bool {
    if let Some((self_type, trait_path)) = rust_impl(name) {
        return is_rust_library_impl(self_type, trait_path);
    }
    // glibc has aliases such as `__GI___libc_malloc`.
    let plain = ["GI_", "libc_"].iter().fold(name.trim_start_matches('_'), |name, prefix| {
        name.strip_prefix(prefix).unwrap_or(name).trim_start_matches('_')
    });
    is_in_rust_library(name) || WRAPPER_FUNCTIONS.iter().any(|pattern| matches(pattern, plain))
}

/// A method belongs to the program if its type or its trait does, unless it implements an
/// allocator.
fn is_rust_library_impl(self_type: &str, trait_path: Option<&str>) -> bool {
    let self_type =
        ["&", "mut ", "dyn "].iter().fold(self_type, |name, p| name.trim_start_matches(p));
    let is_primitive_or_generic =
        self_type.starts_with(['[', '(']) || !without_generics(self_type).contains("::");
    trait_path.is_some_and(|path| path.starts_with("core::alloc::"))
        || (is_primitive_or_generic || is_in_rust_library(self_type))
            && trait_path.is_none_or(is_in_rust_library)
}

fn is_in_rust_library(path: &str) -> bool {
    RUST_CRATES.iter().any(|name| path.trim_start_matches('<').starts_with(name))
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allocators_and_standard_libraries_are_wrappers() {
        for function in [
            "operator new[](unsigned long)",
            "void std::vector<int, A<int> >::_M_realloc_insert<int>(int&&)",
            "__gnu_cxx::new_allocator<int>::allocate(unsigned long)",
            "__strdup",
            "__GI___libc_malloc",
            "__mmap64",
            "_PyMem_RawMalloc",
            "g_malloc0_n",
            "__rustc::__rdl_alloc",
            "<alloc::vec::Vec<T> as core::clone::Clone>::clone",
            "<u8 as alloc::vec::spec_from_elem::SpecFromElem>::from_elem",
            "<&mut alloc::string::String as core::fmt::Write>::write_str",
            "<[app::Frame]>::to_vec",
            "<&str as <alloc::ffi::c_str::CString>::new::SpecNewImpl>::spec_new_impl",
            "<app::Counting as core::alloc::global::GlobalAlloc>::alloc",
        ] {
            assert!(AllocatorWrappers::default().contains(function), "{function}");
        }
        for function in [
            "std::vector<int, A<int> > app::load<int>(int)",
            "app::Cache::put(std::string const&)",
            "(anonymous namespace)::grow()",
            "malloc_weights",
            "mmap_model",
            "<app::Frame as core::clone::Clone>::clone",
            "<alloc::string::String as app::Load>::load",
            "<app::Cache<alloc::string::String>>::put",
        ] {
            assert!(!AllocatorWrappers::default().contains(function), "{function}");
        }
    }

    #[test]
    fn library_files_are_recognised_by_folder_or_by_name() {
        for (file, expected) in [
            ("new_allocator.h", true),
            ("/src/app/allocator.h", false),
            ("/usr/include/c++/12/bits/alloc_traits.h", true),
            ("library/alloc/src/alloc.rs", true),
            ("/opt/rust/lib/rustlib/src/rust/library/std/src/fs.rs", true),
            ("/src/app/library/core/src/lib.rs", false),
            ("../../../glib/gslice.c", true),
        ] {
            assert_eq!(is_library_file(file), expected, "{file}");
        }
        assert!(is_inlined_rust_library("with_capacity_in<alloc::alloc::Global>", "mod.rs"));
        assert!(!is_inlined_rust_library("app::cache::put", "mod.rs"));
        assert!(!is_inlined_rust_library("put", "cache.rs"));
    }

    #[test]
    fn an_extra_wrapper_matches_with_or_without_its_signature() {
        let function = "int* pool::take<int>(unsigned long)";
        for (pattern, expected) in [
            (function, true),
            ("pool::take<int>", true),
            ("pool::take", true),
            ("pool::*", true),
            ("pool", false),
            ("take", false),
        ] {
            assert_eq!(
                AllocatorWrappers { extra: &[pattern.to_owned()] }.contains(function),
                expected
            );
        }
    }
}

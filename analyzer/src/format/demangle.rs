//! Turns the symbols of C++ and Rust functions into names, and fits those names into a column.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};
use unicode_width::UnicodeWidthStr;

use super::symbol::normalize;
use super::text::{decode, printable, shorten};

/// A symbol longer than this is not demangled, because parsing it could take very long.
const MAX_SYMBOL_BYTES: usize = 16 << 10;
/// Names are cut at this length. A short symbol can expand to an exponentially long name.
const MAX_NAME_BYTES: usize = 1000;

/// Returns the qualified name of a function, without its parameters, its return type or anything
/// that changes from build to build. A symbol that is not mangled is its own name.
pub fn function_name(symbol: &[u8]) -> String {
    let is_parsable = symbol.len() <= MAX_SYMBOL_BYTES;
    let symbol = decode(&symbol[..symbol.len().min(MAX_SYMBOL_BYTES)]);
    let mangled = symbol.split('@').next().filter(|_| is_parsable);
    let demangled = mangled.and_then(|it| demangle_rust(it).or_else(|| demangle_cpp(it)));
    normalize(&demangled.unwrap_or_else(|| bounded(&symbol)))
}

/// Cuts a name that is longer than any real one.
pub fn bounded(name: &str) -> String {
    BoundedName::write(|out| out.write_str(name)).unwrap_or_default()
}

fn demangle_rust(symbol: &str) -> Option<String> {
    // The Rust demangler also accepts C++ symbols that have no parameters, and names that merely
    // start with `R` or `ZN`.
    let name = rustc_demangle::try_demangle(symbol).ok().filter(|_| symbol.starts_with('_'))?;
    BoundedName::write(|out| write!(out, "{name:#}"))
}

fn demangle_cpp(symbol: &str) -> Option<String> {
    // Without the prefix, the demangler would read a C function named `f` as the type `float`.
    let without_clone_suffix = symbol.split('.').next().filter(|it| it.starts_with("_Z"))?;
    let parsed = Symbol::new(without_clone_suffix).ok()?;
    let options = DemangleOptions::new().no_params().no_return_type();
    BoundedName::write(|out| parsed.structured_demangle(out, &options))
}

/// A string that refuses to grow past [`MAX_NAME_BYTES`], which stops the demangler that writes it.
#[derive(Default)]
struct BoundedName {
    text: String,
    is_full: bool,
}

impl BoundedName {
    /// Returns what `write` wrote, or `None` if it failed for a reason of its own.
    fn write(write: impl FnOnce(&mut BoundedName) -> fmt::Result) -> Option<String> {
        let mut name = BoundedName::default();
        let result = write(&mut name);
        if name.is_full { Some(name.text + "…") } else { result.ok().map(|()| name.text) }
    }
}

impl Write for BoundedName {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fitting = text.floor_char_boundary(MAX_NAME_BYTES - self.text.len());
        self.text.push_str(&text[..fitting]);
        self.is_full |= fitting < text.len();
        if self.is_full { Err(fmt::Error) } else { Ok(()) }
    }
}

/// Makes a function's name printable and at most `columns` wide. Template arguments are dropped
/// first and then the outer namespaces, since the last part of a name says the most.
pub fn abbreviate(name: &str, columns: usize) -> String {
    let name = printable(name);
    if name.width() <= columns {
        return name;
    }
    // The offset is all that tells one unnamed function of a module from another.
    if let Some(at) = name.rfind("+0x").filter(|&at| name[at..].width() + 1 < columns) {
        return shorten(&name[..at], columns - name[at..].width()) + &name[at..];
    }
    let name = without_template_arguments(&name);
    let tails = name.match_indices("::").map(|(at, _)| format!("…{}", &name[at..]));
    let fitting = [name.clone()].into_iter().chain(tails).find(|it| it.width() <= columns);
    fitting.unwrap_or_else(|| shorten(name.rsplit("::").next().unwrap_or(&name), columns))
}

/// Replaces each list of template arguments with `<…>`. The brackets of `operator<<` and of Rust's
/// `<Type as Trait>::method` are not such lists.
fn without_template_arguments(name: &str) -> String {
    let mut kept = String::new();
    let mut depth = 0;
    for (at, c) in name.char_indices() {
        let before = &name[..at];
        let is_operator = before.trim_end_matches(['<', '>', '=']).ends_with("operator");
        match c {
            '<' if depth > 0 && !is_operator => depth += 1,
            '<' if at > 0 && !is_operator => {
                kept.push_str("<…>");
                depth = 1;
            }
            '>' if depth > 0 && !is_operator && !before.ends_with('-') => depth -= 1,
            _ if depth == 0 => kept.push(c),
            _ => {}
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_become_qualified_names() {
        for (symbol, expected) in [
            ("_ZN3app6Filter5applyEPKfm", "app::Filter::apply"),
            ("_ZN3app6Filter5applyEPKfm.isra.0.cold", "app::Filter::apply"),
            ("_Z3sumIfET_PS0_", "sum<float>"),
            ("_Znwm@@GLIBCXX_3.4", "operator new"),
            ("_ZN3app4load17h635a843cd6fdf78cE.llvm.1234", "app::load"),
            ("_RNvCslRYNtHIBwh8_3app4load", "app::load"),
            ("grow.constprop.0", "grow"),
            ("f", "f"),
            ("_Znot_a_symbol", "_Znot_a_symbol"),
        ] {
            assert_eq!(function_name(symbol.as_bytes()), expected);
        }
    }

    #[test]
    fn pathological_symbols_give_short_names() {
        // Each argument is a pair of the one before it, so the name doubles thirty times.
        let digits = "123456789ABCDEFGHIJKLMNOPQRSTU".chars();
        let pairs: String = digits.map(|last| format!("S0_IS{last}_S{last}_E")).collect();
        let doubling = function_name(format!("_Z1fI1pIiiE{pairs}Evv").as_bytes());
        assert!(doubling.starts_with("f<p<int, int>, p<p<int, int>, p<int, int> >"), "{doubling}");
        let nested = function_name(format!("_Z1fI{}iEvv", "P".repeat(10_000)).as_bytes());
        let long = function_name("é".repeat(100_000).as_bytes());
        for name in [doubling, nested, long] {
            assert!(name.len() <= MAX_NAME_BYTES + '…'.len_utf8() && name.ends_with('…'), "{name}");
        }
    }

    #[test]
    fn abbreviation_keeps_the_last_part_of_a_name() {
        let name = "onnx::cpu::Conv<float, std::vector<int> >::Compute";
        assert_eq!(abbreviate(name, 60), name);
        assert_eq!(abbreviate(name, 30), "onnx::cpu::Conv<…>::Compute");
        assert_eq!(abbreviate(name, 20), "…::Conv<…>::Compute");
        assert_eq!(abbreviate(name, 5), "Comp…");
        assert_eq!(abbreviate("libonnxruntime.so.1+0x4d2", 14), "libonnx…+0x4d2");
        assert_eq!(abbreviate("a::Set<int, long>::operator<<", 25), "a::Set<…>::operator<<");
        assert_eq!(abbreviate("<a::B<u8, u16, u32> as C>::f", 20), "<a::B<…> as C>::f");
    }
}

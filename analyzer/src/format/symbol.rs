//! Normalises function names, so that they match across builds and profilers.

/// Suffixes that compilers give to specialised or split copies of a function.
const CLONE_SUFFIXES: [&str; 7] =
    ["cold", "constprop", "isra", "llvm", "localalias", "lto_priv", "part"];

/// Demangles a Rust symbol, and removes the parts of a name that change from build to build:
/// Rust's hashes, clone suffixes and symbol versions. Any other text is returned as it is.
pub fn normalize(symbol: &str) -> String {
    if symbol.starts_with(['/', '.']) {
        return symbol.to_owned();
    }
    let symbol = without_clone_suffixes(without_version(symbol));
    if let Some(path) = without_rust_hash(symbol) {
        return unescape_rust_path(path).unwrap_or_else(|| path.to_owned());
    }
    let is_mangled = symbol.starts_with("_R") || symbol.starts_with("_ZN");
    let demangled = is_mangled.then(|| demangle_rust(symbol)).flatten();
    demangled.unwrap_or_else(|| without_crate_hashes(symbol))
}

/// Removes a function's parameters, and the return type that precedes a template's name.
pub fn qualified_name(function: &str) -> &str {
    let mut start = 0;
    for (at, c) in outside_angle_brackets(function) {
        let (before, rest) = function.split_at(at);
        match c {
            ' ' if !before.ends_with("operator") && !before.ends_with("(anonymous") => {
                start = at + 1;
            }
            '(' if !rest.starts_with("(anonymous namespace)") => return &function[start..at],
            _ => {}
        }
    }
    &function[start..]
}

/// Returns the type and trait of a Rust method named `<Type as Trait>::f` or `<Type>::f`.
pub fn rust_impl(function: &str) -> Option<(&str, Option<&str>)> {
    let inside = function.strip_prefix('<').filter(|inside| inside.contains(">::"))?;
    let mut outside = outside_angle_brackets(inside);
    Some(match outside.find(|&(at, c)| c == '>' || inside[at..].starts_with(" as "))? {
        (end, '>') => (&inside[..end], None),
        (end, _) => (&inside[..end], Some(&inside[end + " as ".len()..])),
    })
}

/// Returns the part of a name before its template or generic arguments.
pub fn without_generics(name: &str) -> &str {
    name.split_once('<').map_or(name, |(name, _)| name.trim_end_matches("::"))
}

/// Returns the characters that are outside any `<…>`, with their offsets.
fn outside_angle_brackets(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0usize;
    text.char_indices().filter(move |&(at, c)| {
        let was_outside = depth == 0;
        match c {
            '<' => depth += 1,
            '>' if !text[..at].ends_with('-') => depth = depth.saturating_sub(1),
            _ => {}
        }
        was_outside && depth == 0
    })
}

/// Removes the version from `malloc@@GLIBC_2.2.5`.
fn without_version(symbol: &str) -> &str {
    symbol.split_once('@').filter(|_| !symbol.contains('/')).map_or(symbol, |(name, _)| name)
}

/// Removes `.isra.0` and the like, which a C++ demangler writes as ` [clone .isra.0]`.
fn without_clone_suffixes(symbol: &str) -> &str {
    let symbol = symbol.split_once(" [clone .").map_or(symbol, |(name, _)| name);
    let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let (mut name, mut rest) = (symbol, symbol);
    while let Some((before, part)) = rest.rsplit_once('.') {
        if CLONE_SUFFIXES.contains(&part) {
            name = before;
        } else if !is_number(part) {
            break;
        }
        rest = before;
    }
    name
}

/// Rust's legacy mangling ends each path in `::h` and 16 hexadecimal digits.
fn without_rust_hash(symbol: &str) -> Option<&str> {
    let (path, hash) = symbol.rsplit_once("::h")?;
    (hash.len() == 16 && is_hexadecimal(hash)).then_some(path)
}

/// Some demanglers write a crate as `std[e28293b1aa0f68bd]`.
fn without_crate_hashes(symbol: &str) -> String {
    let mut parts = symbol.split('[');
    let mut name = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once("]::") {
            Some((hash, rest)) if hash.len() >= 8 && is_hexadecimal(hash) => {
                name.extend(["::", rest]);
            }
            _ => name.extend(["[", part]),
        }
    }
    name
}

/// heaptrack reads a legacy Rust symbol as C++, which leaves escapes such as `$LT$` in it. Mangling
/// the path again lets the Rust demangler decode them.
fn unescape_rust_path(path: &str) -> Option<String> {
    if !path.contains('$') {
        return None;
    }
    let segments = path.split("::").map(|segment| format!("{}{segment}", segment.len()));
    demangle_rust(&format!("_ZN{}E", segments.collect::<String>()))
}

fn demangle_rust(symbol: &str) -> Option<String> {
    rustc_demangle::try_demangle(symbol).ok().map(|name| format!("{name:#}"))
}

fn is_hexadecimal(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_specific_parts_are_removed() {
        for (symbol, expected) in [
            ("app::load::h635a843cd6fdf78c", "app::load"),
            ("app::load::h635a843cd6fdf78c [clone .llvm.1234]", "app::load"),
            ("_ZN3app4load17h635a843cd6fdf78cE.llvm.1234", "app::load"),
            ("_RNvCslRYNtHIBwh8_3app4load", "app::load"),
            ("app[e28293b1aa0f68bd]::load::<[u8]>", "app::load::<[u8]>"),
            ("app::f::_$u7b$$u7b$closure$u7d$$u7d$::h7e43cd3fdc080a50", "app::f::{{closure}}"),
            ("_$LT$u8$u20$as$u20$a..B$GT$::f::hae61d0d80b842043", "<u8 as a::B>::f"),
            ("grow.constprop.0.isra.0", "grow"),
            ("grow(int) [clone .part.0] [clone .cold]", "grow(int)"),
            ("malloc@@GLIBC_2.2.5", "malloc"),
        ] {
            assert_eq!(normalize(symbol), expected);
        }
    }

    #[test]
    fn other_names_and_paths_are_unchanged() {
        for text in ["app::hash", "_Reset", "f(int (&) [3])", "libm.so.6", "/opt/a.cold", "a/@b.c"]
        {
            assert_eq!(normalize(text), text);
        }
    }

    #[test]
    fn a_qualified_name_has_no_return_type_and_no_parameters() {
        for (function, expected) in [
            ("std::map<int, int> a::f<void (int)>(int)", "a::f<void (int)>"),
            ("void* (anonymous namespace)::pool(int)", "(anonymous namespace)::pool"),
            ("operator new[](unsigned long)", "operator new[]"),
            ("<fn() -> u8 as a::B>::f", "<fn() -> u8 as a::B>::f"),
        ] {
            assert_eq!(qualified_name(function), expected);
        }
    }
}

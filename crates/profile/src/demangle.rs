//! From the linker's names to the programmer's.

/// What compilers append to the name of a part or a copy of a function, mostly with a number.
const SUFFIXES: [&str; 11] = [
    "__part",
    "__uniq",
    "clone",
    "cold",
    "constprop",
    "isra",
    "llvm",
    "localalias",
    "lto_priv",
    "part",
    "specialized",
];

/// The function's own symbol, and the suffixes of a part or a copy of it.
fn split_suffixes(symbol: &str) -> (&str, &str) {
    let is_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
    let is_mangled = symbol.starts_with("_Z") || symbol.starts_with("_R");
    let only_suffixes = |rest: &str| {
        let mut words = rest.split('.');
        words.next().is_some_and(|word| SUFFIXES.contains(&word) || is_mangled && is_number(word))
            && words.all(|word| SUFFIXES.contains(&word) || is_number(word))
    };
    let mut dots = symbol.match_indices('.').map(|(at, _)| at);
    symbol.split_at(
        dots.find(|&at| at > 0 && only_suffixes(&symbol[at + 1..])).unwrap_or(symbol.len()),
    )
}

/// Whether it names the rarely run code of a function, which is reached by a jump from the rest.
pub fn is_cold(symbol: &str) -> bool {
    split_suffixes(symbol).1.split('.').any(|suffix| matches!(suffix, "cold" | "__part"))
}

/// Whether it names what is left of a function whose start was split off, to be inlined.
pub fn is_rest(symbol: &str) -> bool {
    split_suffixes(symbol).1.split('.').any(|suffix| suffix == "part")
}

/// The name as the source has it, without what differs from build to build.
pub fn demangle(symbol: &str) -> String {
    let (symbol, _) = split_suffixes(symbol.split_once('@').map_or(symbol, |(name, _)| name));
    // Any simple C++ name would pass for one of Rust's, but gives the same text.
    if let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return format!("{name:#}");
    }
    symbol.starts_with("_Z").then(|| cxx(symbol)).flatten().unwrap_or_else(|| symbol.into())
}

/// GCC mangles some `enable_if` types in a way of its own. The name before those is still plain.
fn cxx(symbol: &str) -> Option<String> {
    let (parsed, rest) = cpp_demangle::Symbol::with_tail(symbol.as_bytes()).ok()?;
    let options = cpp_demangle::DemangleOptions::new();
    let options = if rest.is_empty() { options } else { options.no_params().no_return_type() };
    parsed.demangle_with_options(&options).ok()
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_are_as_in_the_source() {
        for (symbol, name) in [
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            ("_ZN5shape4areaEid", "shape::area(int, double)"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("main.(*Tree).Insert", "main.(*Tree).Insert"),
            (
                "_ZSt4swapISt6localeENSt9enable_ifIXsrSt6__and_IJSt6__not_ISt15__is_tuple_likeIT_EESt21is_move_constructibleIS5_ESt18is_move_assignableIS5_EEE5valueEvE4typeERS5_SF_",
                "std::swap<std::locale>",
            ),
            ("f", "f"),
            ("sum.constprop.0.isra.0.cold", "sum"),
            ("_ZN5shape4areaEid.part.0", "shape::area(int, double)"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.77", "core::fmt::write"),
            ("sum._omp_fn.0", "sum._omp_fn.0"),
            ("list.coldest", "list.coldest"),
            ("_Zbroken", "_Zbroken"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }
}

//! From the linker's names to the programmer's.

/// The name as the source has it, without what differs from build to build.
pub fn demangle(symbol: &str) -> String {
    let symbol = [".llvm.", "@"]
        .iter()
        .fold(symbol, |symbol, mark| symbol.split_once(mark).map_or(symbol, |(before, _)| before));
    let symbol = [".cold", ".part.", ".isra.", ".constprop.", ".lto_priv."]
        .iter()
        .fold(symbol, |symbol, mark| symbol.split_once(mark).map_or(symbol, |(before, _)| before));
    // Any simple C++ name would pass for one of Rust's, but gives the same text.
    if let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return format!("{name:#}");
    }
    let cxx =
        symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
    cxx.flatten().unwrap_or_else(|| symbol.into())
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
            ("f", "f"),
            ("_Zbroken", "_Zbroken"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }
}

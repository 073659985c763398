//! The names of the kernel's functions, from `/proc/kallsyms`.

use std::ops::Range;

use crate::demangle::demangle;

/// The list has no sizes. Code that is further than this from any symbol is taken to have none.
const LONGEST_FUNCTION: u64 = 1 << 18;

/// Finds the kernel's function at an address.
///
/// ```
/// let list = "ffff0010 T do_exit\nffff0080 t zap_pte_range.isra.0\nffff0100 D jiffies\n";
/// let symbols = hwtally_profile::KernelSymbols::parse(list.into());
/// let name = |address| symbols.find(address).map(|symbol| symbols.name(symbol));
/// assert_eq!(name(0xffff_0090).as_deref(), Some("zap_pte_range"));
/// assert_eq!([name(0xffff_0000), name(0xffff_0108)], [None, None]);
/// ```
pub struct KernelSymbols {
    list: String,
    /// In order of address, each with the place of its name if it is a function.
    symbols: Vec<(u64, Option<Range<usize>>)>,
}

impl KernelSymbols {
    /// Reads the list. A user who may not know the addresses is shown zeros, and gets no symbols.
    pub fn parse(list: String) -> Self {
        let symbol = |line: &str| {
            let (address, rest) = line.split_once(' ')?;
            let address = u64::from_str_radix(address, 16).ok().filter(|&address| address != 0)?;
            let (kind, rest) = rest.split_once(' ')?;
            let start = rest.as_ptr().addr() - list.as_ptr().addr();
            let name = start..start + rest.find('\t').unwrap_or(rest.len());
            Some((address, matches!(kind, "t" | "T" | "w" | "W").then_some(name)))
        };
        let mut symbols: Vec<_> = list.lines().filter_map(symbol).collect();
        symbols.sort_by_key(|(address, name)| (*address, name.is_some()));
        Self { list, symbols }
    }

    /// Whether it knows no address.
    pub fn is_empty(&self) -> bool {
        self.symbols.is_empty()
    }

    /// The number of the function at `address`.
    pub fn find(&self, address: u64) -> Option<usize> {
        let symbol = self.symbols.partition_point(|(start, _)| *start <= address).checked_sub(1)?;
        let (start, name) = &self.symbols[symbol];
        (name.is_some() && address - start < LONGEST_FUNCTION).then_some(symbol)
    }

    /// The name of a function that was [found](Self::find), as the source has it.
    pub fn name(&self, symbol: usize) -> String {
        demangle(&self.list[self.symbols[symbol].1.clone().unwrap_or_default()])
    }
}

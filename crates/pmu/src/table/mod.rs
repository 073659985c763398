//! The event tables: their text form, and the compact form that is searched in place.
//!
//! The build script includes this module too, so that tables compiled into the program and
//! tables read from vendor files at run time take the same road.

#[cfg(any(feature = "vendor", not(compiled_tables)))]
pub mod compile;
#[cfg(any(feature = "vendor", not(compiled_tables)))]
pub mod parse;

/// The vendor's number of Arm's cycle counter.
pub const ARM_CYCLE_COUNTER: u8 = 31;
/// Intel numbers fixed counter n as 32 + n.
pub const FIRST_FIXED: u8 = 32;
/// Intel's top-down metrics take no counter. A plan places the nth at 48 + n, as Linux does.
#[cfg(compiled_tables)]
pub const FIRST_METRIC: u8 = 48;
/// The counters that take any event, as opposed to those built for one.
pub const GENERAL: u64 = (1 << ARM_CYCLE_COUNTER) - 1;
/// The libraries whose names a prefix such as `libcpc::` selects, in the order of [`Row::namespaces`].
pub const NAMESPACES: [&str; 7] =
    ["monetdb", "libpperf", "perfctr", "libcpc", "histx", "papi", "jnode"];

/// [`Row::unit`] of an Itanium 2 event: the rules of its set, above four bits for the set's number.
pub mod itanium_unit {
    pub const L1D: u16 = 0x10;
    pub const L2: u16 = 0x20;
    pub const OZQ_CANCELS: u16 = 0x40;
}

/// What only some processors of a register family have.
pub mod feature {
    pub const ANY_THREAD: u8 = 1;
    pub const TRANSACTIONS: u8 = 2;
    /// Version 6 of Intel's architecture: the equality test and the second unit mask.
    pub const VERSION_6: u8 = 4;
    /// AMD's PerfMonV2.
    pub const GLOBAL_CONTROL: u8 = 8;
}

/// Declares an enum that is stored as one byte.
macro_rules! byte_enum {
    ($name:ident { $($(#[$doc:meta])* $variant:ident),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $name { $($(#[$doc])* $variant),+ }
        impl From<u8> for $name {
            fn from(byte: u8) -> Self {
                [$(Self::$variant),+][usize::from(byte)]
            }
        }
    };
}

byte_enum!(Kind {
    #[default]
    Event,
    /// Another spelling, which searches find but lists leave out.
    Alias,
    /// The part before the dot of names that mean nothing without a mask.
    Stem,
});

byte_enum!(Side {
    #[default]
    None,
    /// Either offcore register, if [`Row::unit`] says how to select the second.
    Offcore,
    SecondOffcore,
    /// Any of the four off-module response registers.
    OffModule,
    LoadLatency,
    FrontEnd,
    /// The value is Linux's number for the NetBurst replay metric.
    Replay,
    InstructionAddress,
    DataAddress,
    BranchTrace,
});

byte_enum!(Note {
    #[default]
    None,
    Core2Only,
    FirstItanium,
    Reserved,
    EarlyManual,
    Unverified,
    SelectsNothing,
    Misnamed,
    Libpfm4Only,
});

/// One name in a catalogue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Row<'a> {
    pub name: &'a str,
    /// The event that an alias stands for; otherwise `name`.
    pub canonical: &'a str,
    pub description: &'a str,
    /// The warning that names the vendor's errata for it, or nothing.
    pub errata: &'a str,
    pub kind: Kind,
    pub code: u16,
    /// The whole unit mask when this name stands alone.
    pub umask: u16,
    /// The bits of the unit mask that this name decides when it stands among other masks.
    pub field: u16,
    /// Whether it may share its field with other such masks.
    pub combines: bool,
    /// Further bits of the select register that are part of the name's meaning.
    pub preset: u64,
    /// Bit n stands for the counter that the vendor numbers n.
    pub counters: u64,
    /// A register that the event needs besides its select register.
    pub side: Side,
    pub side_value: u64,
    /// Intel: `umask << 8 | code` for the second offcore register. NetBurst: the address of the
    /// even ESCR. Itanium 2: see [`itanium_unit`].
    pub unit: u16,
    /// NetBurst: one more than Linux's number for the event, or 0 if it has none.
    pub linux_index: u8,
    /// NetBurst: the mask bits that Linux accepts.
    pub linux_mask: u16,
    pub note: Note,
    pub namespaces: u8,
}

/// The size of a [`Row`] in the compact form, where each text is an offset and a length.
pub const RECORD: usize = 63;

/// The name up to its first dot: the event without its masks.
pub fn stem(name: &str) -> &str {
    &name[..name.bytes().position(|byte| byte == b'.').unwrap_or(name.len())]
}

/// Hashes a name eight bytes at a time, ignoring case.
pub fn hash(name: &[u8]) -> usize {
    const LOWER_CASE: u64 = 0x2020_2020_2020_2020;
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |hash: u64, word: u64| {
        (hash.rotate_left(23) ^ (word | LOWER_CASE)).wrapping_mul(GOLDEN_RATIO)
    };
    let (words, rest) = name.as_chunks();
    let hash = words.iter().fold(0, |hash, word| mix(hash, u64::from_le_bytes(*word)));
    let last = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    // The top bits are the best mixed, and fit the narrowest pointers.
    (mix(hash, last) >> 48) as usize
}

/// Reads a number in decimal, or in hexadecimal after `0x`.
pub fn number(text: &str) -> Option<u64> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        _ => (text, 10),
    };
    if digits.starts_with('+') {
        return None;
    }
    u64::from_str_radix(digits, radix).ok()
}

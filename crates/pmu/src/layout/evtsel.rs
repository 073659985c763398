//! The event select register that the Pentium Pro introduced, and that later x86 designs extend.

use super::{Format, Modifier, bits};

pub const USER: u64 = 1 << 16;
pub const KERNEL: u64 = 1 << 17;
pub const INTERRUPT: u64 = 1 << 20;
pub const ENABLE: u64 = 1 << 22;

pub const MODIFIERS: &[Modifier] = &[
    Modifier::field(&["c", "cmask", "thr"], 31, 24),
    Modifier::flag(&["i", "inv"], 23),
    Modifier::flag(&["e", "edge"], 18),
    Modifier::flag(&["pc"], 19),
    Modifier::flag(&["int"], 20),
];

pub const FORMAT: Format = Format {
    code: bits(7, 0),
    umask: bits(15, 8),
    user: USER,
    kernel: KERNEL,
    levels: USER | KERNEL,
    initial: 0,
    ignored: ENABLE,
    modifiers: &[MODIFIERS],
    other_modifiers: &[],
};

/// Linux's `config`: the select register without the bits that the kernel sets itself.
pub fn config(select: u64) -> u64 {
    select & !(USER | KERNEL | INTERRUPT)
}

//! Reads a `#!` line as the kernel does.

use std::ffi::CStr;

use crate::os::sys::File;

/// The kernel reads this much of the line, and follows this many.
pub const LINE: usize = 256;
pub const DEPTH: usize = 5;

/// The interpreter that a script names, and its argument.
pub fn read<'a>(file: &File, line: &'a mut [u8; LINE]) -> Option<(&'a CStr, Option<&'a CStr>)> {
    file.read_at(line, 0).ok()?;
    let blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let ends_name = |byte: &u8| blank(byte) || matches!(byte, b'\n' | 0);
    let line = line.starts_with(b"#!").then_some(&mut line[2..])?;
    let start = line.iter().position(|byte| !blank(byte))?;
    // Of a line that is too long, the argument may be cut short, but not the name.
    let name_end = start + line[start..].iter().position(ends_name).filter(|&bytes| bytes > 0)?;
    let newline = line.iter().take_while(|&&byte| byte != 0).position(|&byte| byte == b'\n');
    let end = line[..newline.unwrap_or(line.len() - 1)].iter().rposition(|byte| !blank(byte))? + 1;
    let rest = line.get(name_end..end).filter(|rest| rest.first().is_some_and(blank));
    let argument = rest.and_then(|rest| rest.iter().position(|byte| !blank(byte)));
    (line[name_end], line[end]) = (0, 0);
    let string = |at: usize| CStr::from_bytes_until_nul(&line[at..]).ok();
    Some((string(start)?, argument.and_then(|at| string(name_end + at))))
}

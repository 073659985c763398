//! Disassembles code, for the dump of fragments and for the snapshot tests.
//!
//! Only [`Disassembler::new`] allocates, so a listing can be written in the guest's stead.

use std::fmt::{self, Write};

use iced_x86::{Decoder, Formatter, FormatterOutput, FormatterTextKind, IntelFormatter};

pub struct Disassembler(IntelFormatter);

struct Sink<'a>(&'a mut dyn Write);

impl FormatterOutput for Sink<'_> {
    fn write(&mut self, text: &str, _: FormatterTextKind) {
        let _ = self.0.write_str(text);
    }
}

impl Disassembler {
    pub fn new() -> Self {
        let mut formatter = IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_space_after_operand_separator(true);
        Self(formatter)
    }

    /// Writes a line for each instruction of `code`, which runs at `address`.
    pub fn list(&mut self, address: u64, code: &[u8], out: &mut dyn Write) -> fmt::Result {
        for instruction in Decoder::with_ip(64, code, address, 0) {
            write!(out, "  {:x}  ", instruction.ip())?;
            let bytes = &code[(instruction.ip() - address) as usize..][..instruction.len()];
            bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}"))?;
            write!(out, "{:1$}", "", 24_usize.saturating_sub(2 * bytes.len()).max(1))?;
            self.0.format(&instruction, &mut Sink(out));
            writeln!(out)?;
        }
        Ok(())
    }
}

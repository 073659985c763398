//! Runs a pass on the registers themselves, where there is no operating system to ask.

use alloc::vec::Vec;
use core::fmt;

/// The kinds of address that a [`Register`] can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Space {
    /// x86: for `rdmsr` and `wrmsr`.
    Msr,
    /// Itanium: an index into `pmc[]`.
    Pmc,
    /// Itanium: an index into `pmd[]`.
    Pmd,
    /// Arm: op0, op1, CRn, CRm and op2, as bits 20:5 of `MRS` and `MSR` hold them.
    System,
}

/// A register of the processor. It prints as its name, such as `EVTSEL1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    stem: &'static str,
    number: Option<u8>,
    space: Space,
    address: u32,
}

impl Register {
    pub(crate) const fn new(stem: &'static str, space: Space, address: u32) -> Self {
        Register { stem, number: None, space, address }
    }

    pub(crate) const fn msr(stem: &'static str, address: u32) -> Self {
        Self::new(stem, Space::Msr, address)
    }

    /// A member of the bank of registers that starts at this one.
    pub(crate) fn nth(self, number: u8) -> Self {
        self.nth_by(number, 1)
    }

    pub(crate) fn nth_by(self, number: u8, stride: u32) -> Self {
        Register {
            number: Some(number),
            address: self.address + stride * u32::from(number),
            ..self
        }
    }

    pub(crate) fn stem(self) -> &'static str {
        self.stem
    }

    /// What sort of address it has.
    pub fn space(self) -> Space {
        self.space
    }

    /// Its address within its [`space`](Self::space).
    pub fn address(self) -> u32 {
        self.address
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.stem)?;
        self.number.iter().try_for_each(|number| write!(f, "{number}"))?;
        f.write_str(if self.space == Space::System { "_EL0" } else { "" })
    }
}

/// Access to the registers of one hardware thread, which a kernel or hypervisor supplies.
///
/// ```
/// use hwtally_pmu::{Cpu, Planner, Register, Registers};
/// # use std::{collections::HashMap, convert::Infallible};
///
/// struct Msrs(HashMap<u32, u64>); // A kernel would use rdmsr and wrmsr.
///
/// impl Registers for Msrs {
///     type Error = Infallible;
///     fn read(&mut self, register: Register) -> Result<u64, Infallible> {
///         Ok(self.0[&register.address()])
///     }
///     fn write(&mut self, register: Register, value: u64) -> Result<(), Infallible> {
///         self.0.insert(register.address(), value);
///         Ok(())
///     }
/// }
///
/// let events = [Cpu::named("pentium3")?.encode("MUL")?];
/// let pass = Planner::new(&events).single_pass()?;
/// let mut msrs = Msrs(HashMap::new());
/// let mut running = pass.start(&mut msrs)?;
/// msrs.0.insert(0xc2, 42); // The work to be measured.
/// assert_eq!(running.stop(&mut msrs)?, [42]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Registers {
    /// What an access can fail with.
    type Error;

    /// Reads a register.
    fn read(&mut self, register: Register) -> Result<u64, Self::Error>;

    /// Writes a register. The write must have taken effect on return.
    fn write(&mut self, register: Register, value: u64) -> Result<(), Self::Error>;
}

/// The register accesses of a pass.
#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    pub start: Vec<(Register, u64)>,
    pub stop: Vec<(Register, u64)>,
    /// Where each event's count is.
    counts: Vec<Count>,
}

#[derive(Clone, Copy, Debug)]
enum Count {
    /// A counter, and its width.
    Whole(Register, u32),
    /// As many 255ths of a counter as one byte of another register says.
    Fraction { of: Register, fractions: Register, byte: u8 },
}

impl Program {
    /// Makes this the next event's counter, and clears it at the start.
    pub fn count_on(&mut self, counter: Register, width: u32) {
        self.set_once(counter, 0);
        self.counts.push(Count::Whole(counter, width));
    }

    /// Makes the next event a fraction of a counter. Both registers are cleared, the counter first.
    pub fn take_fraction(&mut self, of: Register, fractions: Register, byte: u8) {
        self.set_once(of, 0);
        self.set_once(fractions, 0);
        self.counts.push(Count::Fraction { of, fractions, byte });
    }

    /// Sets a register at the start and clears it at the stop, where the last set is the first cleared.
    pub fn switch(&mut self, register: Register, value: u64) {
        self.start.push((register, value));
        self.stop.insert(0, (register, 0));
    }

    /// Stops the counters, then programs, clears and starts them.
    pub fn run<R: Registers>(&self, registers: &mut R) -> Result<Running<'_>, R::Error> {
        let zeros = alloc::vec![0; self.counts.len()];
        let running = Running { program: self, totals: zeros };
        write_all(registers, &self.stop)?;
        write_all(registers, &self.start)?;
        Ok(running)
    }

    /// Sets a register that several events may share.
    pub fn set_once(&mut self, register: Register, value: u64) {
        if !self.start.contains(&(register, value)) {
            self.start.push((register, value));
        }
    }
}

fn write_all<R: Registers>(registers: &mut R, writes: &[(Register, u64)]) -> Result<(), R::Error> {
    writes.iter().try_for_each(|&(register, value)| registers.write(register, value))
}

/// A [`Pass`](crate::Pass) that has been started. Reading and stopping allocate nothing.
#[derive(Debug)]
pub struct Running<'a> {
    program: &'a Program,
    totals: Vec<u64>,
}

impl Running<'_> {
    /// The counts since the start, in the order of [`Pass::placements`](crate::Pass::placements).
    ///
    /// They are 64 bits wide, provided that each counter is read at least once per wrap-around.
    /// Intel's top-down metrics hold only until their counter first wraps, which takes hours.
    pub fn read<R: Registers>(&mut self, registers: &mut R) -> Result<&[u64], R::Error> {
        for (total, &count) in self.totals.iter_mut().zip(&self.program.counts) {
            *total = match count {
                // The low bits of the total are what the counter held when it was last read.
                Count::Whole(counter, width) => {
                    let gained = registers.read(counter)?.wrapping_sub(*total);
                    total.wrapping_add(gained & (u64::MAX >> (64 - width)))
                }
                Count::Fraction { of, fractions, byte } => {
                    let fraction = (registers.read(fractions)? >> (8 * byte)) & 0xff;
                    registers.read(of)?.saturating_mul(fraction) / 0xff
                }
            };
        }
        Ok(&self.totals)
    }

    /// Stops the counters, and returns the final counts.
    pub fn stop<R: Registers>(&mut self, registers: &mut R) -> Result<&[u64], R::Error> {
        write_all(registers, &self.program.stop)?;
        self.read(registers)
    }
}

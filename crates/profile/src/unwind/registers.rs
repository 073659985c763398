//! A thread's registers, under the numbers that DWARF gives them, and the copy of its stack.

/// The instruction sets whose stacks can be unwound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    /// 32-bit x86.
    X86,
    /// x86-64.
    X86_64,
    /// arm64, whose addresses have at most so many bits. Those above may hold a signature.
    Arm64(u32),
}

/// arm64's link register.
pub(super) const LINK: u16 = 30;

/// The general registers of one frame.
#[derive(Clone, Debug)]
pub struct Registers {
    pub(super) architecture: Architecture,
    pub(super) pc: u64,
    values: [Option<u64>; 32],
}

impl Registers {
    /// From the general registers in the order of Linux's `perf_regs.h`. `None` if they are too few.
    pub fn from_perf(architecture: Architecture, words: &[u64]) -> Option<Self> {
        // The place of each among the words, and that of the program counter.
        let (places, pc): (&[usize], _) = match architecture {
            Architecture::X86 => (&[0, 2, 3, 1, 7, 6, 4, 5], 8),
            Architecture::X86_64 => (&[0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16], 8),
            Architecture::Arm64(_) => (&std::array::from_fn::<_, 32, _>(|number| number), 32),
        };
        let mut values = [None; 32];
        for (value, &place) in values.iter_mut().zip(places) {
            *value = Some(*words.get(place)?);
        }
        Some(Self { architecture, pc: *words.get(pc)?, values })
    }

    /// The bytes of an address.
    pub(super) fn word(&self) -> u64 {
        if self.architecture == Architecture::X86 { 4 } else { 8 }
    }

    /// The numbers of the stack pointer and of the frame pointer.
    pub(super) fn pointers(&self) -> (u16, u16) {
        match self.architecture {
            Architecture::X86 => (4, 5),
            Architecture::X86_64 => (7, 6),
            Architecture::Arm64(_) => (31, 29),
        }
    }

    pub(super) fn is_arm(&self) -> bool {
        matches!(self.architecture, Architecture::Arm64(_))
    }

    pub(super) fn get(&self, number: u16) -> Option<u64> {
        match (self.architecture, number) {
            (Architecture::X86, 8) | (Architecture::X86_64, 16) => Some(self.pc),
            _ => *self.values.get(usize::from(number))?,
        }
    }

    pub(super) fn set(&mut self, number: u16, value: Option<u64>) {
        self.values.get_mut(usize::from(number)).into_iter().for_each(|own| *own = value);
    }

    pub(super) fn sp(&self) -> u64 {
        self.get(self.pointers().0).unwrap_or_default()
    }

    pub(super) fn fp(&self) -> u64 {
        self.get(self.pointers().1).unwrap_or_default()
    }

    /// An address of code, without any signature.
    pub(super) fn plain(&self, address: u64) -> u64 {
        match self.architecture {
            Architecture::Arm64(bits) => address & !u64::MAX.unbounded_shl(bits),
            _ => address,
        }
    }

    /// These registers after a return to `address`, with this stack pointer.
    pub(super) fn returned(mut self, address: u64, sp: u64) -> Self {
        self.pc = self.plain(address);
        self.set(self.pointers().0, Some(sp));
        self
    }
}

/// Why a stack is not whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It goes on beyond its copy.
    PastCopy,
    /// Nothing says where a caller is, or what does leads to no code.
    NoWayOn,
}

/// The copy of a stack.
pub(super) struct Stack<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
    pub word: u64,
}

impl Stack<'_> {
    pub fn read(&self, address: u64) -> Result<u64, Ending> {
        let offset = address.checked_sub(self.start).ok_or(Ending::NoWayOn)?;
        let rest = usize::try_from(offset).ok().and_then(|offset| self.bytes.get(offset..));
        let bytes = rest.and_then(|rest| rest.get(..self.word as usize)).ok_or(Ending::PastCopy)?;
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        Ok(u64::from_le_bytes(word))
    }
}

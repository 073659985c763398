//! The ways out of the cache and back, generated for each cache.
//!
//! Outside of [`Passage::Engine`] the guest's state can be told anywhere in these stubs, so the
//! kernel delivers a signal there itself, at once and on the right stack.

use std::sync::atomic::AtomicU64;

use super::abi::PAGE;
use super::asm::{Asm, JMP, JRCXZ, R10, R11, RAX, RCX, RDI, RDX, RSI, Reg};
use super::frame::Frame;
use super::segment::Segment;
use super::state::{State, Vectors};

/// The registers that changing the signal mask needs.
const EARLY: [Reg; 7] = [RAX, RCX, RDX, RSI, RDI, R10, R11];

/// Addresses, in order.
#[derive(Clone, Copy)]
pub struct Stubs {
    /// A word for [`Asm::jump_through`].
    pub jump_table: u64,
    /// Ends an [`Absence`](super::state::Absence), and goes on as below. The flags are lost too.
    pub enter: u64,
    /// Enters the cache at the guest address in RCX; RCX and R11 are lost.
    pub lookup: u64,
    pub miss: u64,
    /// From here the address missed is in `state.missed`.
    missed_saved: u64,
    /// From here `state.exit` says why the thread is leaving.
    pub leave: u64,
    /// From here the [`EARLY`] registers are in `state`.
    early_saved: u64,
    /// From here signals are blocked, or else deferred.
    blocked: u64,
    /// Loads `state`.
    pub resume: u64,
    /// From here all but the [`EARLY`] registers are loaded.
    late_loaded: u64,
    /// Jumps to `state.next`.
    go: u64,
}

/// Where in the stubs a signal has found a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passage {
    /// Looking for the fragment for the target of an indirect branch.
    Lookup,
    /// On its way into the engine, for the reason in `state.exit`.
    Leaving,
    /// In the engine, so the guest's state cannot be told.
    Engine,
    /// On its way to `state.next`.
    Resuming,
}

impl Stubs {
    pub fn passage(&self, address: u64) -> Option<Passage> {
        let parts = [
            (self.enter..self.missed_saved, Passage::Lookup),
            (self.leave..self.blocked, Passage::Leaving),
            (self.blocked..self.late_loaded, Passage::Engine),
            (self.late_loaded..self.go + 1, Passage::Resuming),
        ];
        parts.into_iter().find(|(part, _)| part.contains(&address)).map(|(_, passage)| passage)
    }

    /// Gives `frame` back the registers that the stubs were using where it was taken.
    pub fn unwind(&self, frame: &mut Frame, state: &State) {
        let uses_early = [self.early_saved..self.blocked, self.late_loaded..self.go + 1];
        if uses_early.iter().any(|part| part.contains(&frame.pc)) {
            let mut registers = frame.all_registers();
            EARLY.into_iter().for_each(|reg| registers[reg] = state.registers[reg]);
            frame.set_registers(&registers);
        }
    }

    /// The room that they need.
    pub const BYTES: u64 = PAGE;

    /// Writes the stubs at `origin`. They call `dispatch` with the address of `state`, on the stack
    /// that ends at `stack_top`, and go on where it says. Signals are blocked for that, unless
    /// `always_blocks` is 0.
    ///
    /// Unless the engine `calls_library` functions, which may use any vector register, they save only
    /// those that compiled code does.
    ///
    /// With a `segment`, they serve any thread whose state and stack lie as these do.
    ///
    /// # Safety
    /// `origin` must be [`Stubs::BYTES`] of unused executable memory, near `state`, which must stay
    /// where it is and start a `C`.
    pub unsafe fn generate<C>(
        origin: u64,
        (state, segment): (&State, Segment),
        jump_table: u64,
        stack_top: u64,
        (always_blocks, calls_library): (&'static AtomicU64, bool),
        dispatch: extern "C" fn(&mut C) -> u64,
    ) -> Stubs {
        let at = |field: &u64| std::ptr::from_ref(field) as u64;
        let own_address = |asm: &mut Asm<2048>, reg, address: u64| {
            asm.load(reg, at(&state.address));
            asm.sum(reg, Some(reg), None, address.wrapping_sub(state.address) as u32);
        };
        let late = || (0..16).filter(|reg| !EARLY.contains(reg));
        let vectors = |asm: &mut Asm<2048>, modrm: u8| {
            asm.set(RAX, Vectors::COMPONENTS);
            asm.set(RDX, 0);
            asm.relative(&[0x48, 0x0f, 0xae, modrm], &raw const state.vectors as u64, &[]);
        };
        let sse = |asm: &mut Asm<2048>, opcode: u8| {
            for n in 0..16 {
                let bytes = [0x44, 0x0f, opcode, (n & 7) << 3 | 5]; // movaps
                let address = &raw const state.vectors as u64 + Vectors::SSE_AT + 16 * u64::from(n);
                asm.relative(&bytes[usize::from(n < 8)..], address, &[]);
            }
        };
        let asm = &mut Asm::new(origin);
        asm.segment = segment;
        let (all_signals, quarter) = (origin, origin + 8);
        [u64::MAX, jump_table / 4].into_iter().for_each(|word| asm.bytes(&word.to_le_bytes()));
        // Data and code do not share a cache line.
        asm.bytes(&[0xcc; 48]);

        let enter = asm.here();
        asm.relative(&[0x48, 0xc7, 0x05], state.absence.at.as_ptr() as u64, &[0; 4]); // mov
        asm.relative(&[0x48, 0x83, 0x3d], state.absence.postponed.as_ptr() as u64, &[0]); // cmp
        let has_postponed = asm.short_jump(0x75); // jne
        let lookup = asm.here();
        asm.jump_through(quarter);
        asm.land(has_postponed);
        let miss = asm.here();
        asm.store(at(&state.missed), RCX);
        let missed_saved = asm.here();
        asm.load(RCX, at(&state.spills[RCX]));
        asm.load(R11, at(&state.spills[R11]));
        asm.store_word(&raw const state.exit as u64, State::MISSED);

        let leave = asm.here();
        EARLY.into_iter().for_each(|reg| asm.store(at(&state.registers[reg]), reg));
        let early_saved = asm.here();
        asm.set(RCX, always_blocks.as_ptr() as u64);
        asm.bytes(&[0x48, 0x8b, 0x09]); // mov rcx, [rcx]
        asm.store(at(&state.masking), RCX);
        let not_masking = asm.short_jump(JRCXZ);
        own_address(asm, RDX, at(&state.mask));
        asm.address(RSI, all_signals);
        asm.set_signal_mask();
        asm.land(not_masking);
        let blocked = asm.here();
        late().for_each(|reg| asm.store(at(&state.registers[reg]), reg));
        own_address(asm, RAX, stack_top);
        asm.bytes(&[0x48, 0x89, 0xc4]); // mov rsp, rax
        asm.bytes(&[0x9c]); // pushf
        asm.relative(&[0x8f, 0x05], at(&state.flags), &[]); // pop [flags]
        asm.bytes(&[0x6a, 0x02, 0x9d]); // push 2; popf: no direction flag, no alignment checks
        if calls_library || cfg!(target_feature = "avx") {
            vectors(asm, 0x25); // xsave
        } else {
            sse(asm, 0x29);
            asm.store_word(at(&state.has_only_sse), 1);
        }
        asm.load(RDI, at(&state.address));
        asm.call(dispatch as *const ());
        asm.bytes(&[0xff, 0xe0]); // jmp rax

        let resume = asm.here();
        asm.relative(&[0x80, 0x3d], at(&state.has_only_sse), &[0]); // cmp byte
        let has_only_sse = asm.short_jump(0x75); // jne
        vectors(asm, 0x2d); // xrstor
        asm.jump(JMP, 0);
        let restored = asm.here();
        asm.land(has_only_sse);
        sse(asm, 0x28);
        asm.store_word(at(&state.has_only_sse), 0);
        asm.aim(restored, asm.here());
        // For fragments that keep it there.
        asm.load(R11, at(&state.registers[R11]));
        asm.store(at(&state.spills[R11]), R11);
        asm.relative(&[0xff, 0x35], at(&state.flags), &[]); // push [flags]
        asm.bytes(&[0x9d]); // popf
        late().for_each(|reg| asm.load(reg, at(&state.registers[reg])));
        let late_loaded = asm.here();
        asm.load(RCX, at(&state.masking));
        let not_masking = asm.short_jump(JRCXZ);
        own_address(asm, RSI, at(&state.mask));
        asm.set(RDX, 0);
        asm.set_signal_mask();
        asm.land(not_masking);
        EARLY.into_iter().for_each(|reg| asm.load(reg, at(&state.registers[reg])));
        let go = asm.here();
        asm.relative(&[0xff, 0x25], at(&state.next), &[]); // jmp [next]

        // SAFETY: the caller's promise.
        unsafe { asm.install() };
        Stubs {
            jump_table: quarter,
            enter,
            lookup,
            miss,
            missed_saved,
            leave,
            early_saved,
            blocked,
            resume,
            late_loaded,
            go,
        }
    }
}

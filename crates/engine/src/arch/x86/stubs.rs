//! The ways out of the cache and back, generated for each context.
//!
//! Signals are blocked only while the engine is on its own stack. Anywhere else in these stubs the
//! guest's state can be told, so the kernel delivers every signal itself, at once and on the right
//! stack, and none has to be queued.

use super::asm::{Asm, JRCXZ, R10, R11, RAX, RCX, RDI, RDX, RSI, RSP, Reg};
use crate::runtime::context::{Context, State, Vectors};
use crate::runtime::dispatch::dispatch;

/// The registers that changing the signal mask needs.
pub const EARLY: [Reg; 7] = [RAX, RCX, RDX, RSI, RDI, R10, R11];

/// Addresses, in order.
pub struct Stubs {
    /// Enters the cache at the guest address in RCX; RCX and R11 are lost.
    pub lookup: u64,
    pub miss: u64,
    /// From here the address missed is in `state.missed`.
    pub missed_saved: u64,
    /// From here `state.exit` says why the thread is leaving.
    pub leave: u64,
    /// From here the [`EARLY`] registers are in `state`.
    pub early_saved: u64,
    /// From here signals are blocked.
    pub blocked: u64,
    /// Loads `state`.
    pub resume: u64,
    /// From here all but the [`EARLY`] registers are loaded.
    pub late_loaded: u64,
    /// Jumps to `state.next`.
    pub go: u64,
}

impl Stubs {
    pub fn generate(context: &Context, origin: u64, asm: &mut Asm) -> Stubs {
        let state = &context.state;
        let at = |field: &u64| std::ptr::from_ref(field) as u64;
        let late = || (0..16).filter(|reg| !EARLY.contains(reg));
        let vectors = |asm: &mut Asm, modrm: u8| {
            asm.set(RAX, Vectors::COMPONENTS);
            asm.set(RDX, 0);
            asm.relative(&[0x48, 0x0f, 0xae, modrm], &raw const context.vectors as u64, &[]);
        };
        asm.origin = origin;
        asm.code.truncate(0);

        let lookup = asm.here();
        asm.jump_through(context.cache.jump_table());
        let miss = asm.here();
        asm.store(at(&state.missed), RCX);
        let missed_saved = asm.here();
        asm.load(RCX, at(&state.spills[RCX]));
        asm.load(R11, at(&state.spills[R11]));
        asm.store_word(&raw const state.exit as u64, State::MISSED);

        let leave = asm.here();
        EARLY.into_iter().for_each(|reg| asm.store(at(&state.registers[reg]), reg));
        let early_saved = asm.here();
        asm.load(RCX, at(&state.masking));
        let not_masking = asm.short_jump(JRCXZ);
        asm.address(RDX, at(&state.mask));
        asm.block_signals(at(&state.all_signals));
        asm.land(not_masking);
        let blocked = asm.here();
        late().for_each(|reg| asm.store(at(&state.registers[reg]), reg));
        asm.address(RSP, context.stack_top());
        asm.relative(&[0x9c, 0x8f, 0x05], at(&state.flags), &[]); // pushf; pop [flags]
        asm.bytes(&[0x6a, 0x02, 0x9d]); // push 2; popf: no direction flag, no alignment checks
        vectors(asm, 0x25); // xsave
        asm.address(RDI, std::ptr::from_ref(context) as u64);
        asm.call(dispatch as *const ());

        let resume = asm.here();
        vectors(asm, 0x2d); // xrstor
        // For fragments that keep it there.
        asm.load(R11, at(&state.registers[R11]));
        asm.store(at(&state.spills[R11]), R11);
        asm.relative(&[0xff, 0x35], at(&state.flags), &[]); // push [flags]
        asm.bytes(&[0x9d]); // popf
        late().for_each(|reg| asm.load(reg, at(&state.registers[reg])));
        let late_loaded = asm.here();
        asm.load(RCX, at(&state.masking));
        let not_masking = asm.short_jump(JRCXZ);
        asm.address(RSI, at(&state.mask));
        asm.set(RDX, 0);
        asm.set_signal_mask();
        asm.land(not_masking);
        EARLY.into_iter().for_each(|reg| asm.load(reg, at(&state.registers[reg])));
        let go = asm.here();
        asm.relative(&[0xff, 0x25], at(&state.next), &[]); // jmp [next]

        // SAFETY: the page is the new context's.
        unsafe { asm.install() };
        Stubs { lookup, miss, missed_saved, leave, early_saved, blocked, resume, late_loaded, go }
    }
}

//! Follows the calls and returns that a fragment's own code cannot: those that are new to its cells,
//! that change the stack, or that a signal has cut short.

use super::activations::{Arrival, Stack};
use super::tree::{self, Claim, Edge, Novelty};
use crate::arch::abi::RETURN_ADDRESS_BYTES;
use crate::arch::stacks::{CELL_BYTES, Entering, Need, Site, SiteKind, Unfinished};
use crate::arch::{Exit, Frame};
use crate::counts::annex::{self, CallSite, FOLDED, FOLDED_CALL, ROOT};
use crate::loss::Loss;
use crate::os::sys;
use crate::recorder::Way;
use crate::runtime::{Context, Host, Process};

/// So much of a generated function tells it from another at its address.
const VERSION_BYTES: usize = 128;

/// With its site and its target.
type Call = (Way, u64, u64);

impl<H: Host> Context<H> {
    /// Gives a fragment what it needs to go on.
    #[inline]
    pub(in crate::runtime) fn provide(
        &mut self,
        process: &mut Process<H>,
        need: Need,
        exit: &Exit,
    ) {
        let (node, number, stack) = (self.node(), exit.pc, self.state.stack_pointer());
        self.state.next = exit.jump_end;
        if self.stacks.as_ref().is_some_and(|stacks| stacks.annex.is_full()) {
            H::on_full_annex(self, process);
        }
        self.define(process, node);
        let Some(stacks) = &mut self.stacks else { return };
        match need {
            Need::Block => stacks.annex.fill_block(node, number as usize),
            Need::Callee => {
                let Site { kind, target, .. } = stacks.site(number);
                let from = (kind == SiteKind::Landing).then_some(self.cursor.site);
                let cell = CallSite { number: number as usize, from };
                let is_busy = stacks.annex.has_run_out(node, cell)
                    && !self.is_outside()
                    && process.stacks.as_mut().is_some_and(|shared| shared.tree.is_busy_enough());
                if is_busy && node >= FOLDED {
                    self.unfold_callers(process);
                }
                let site = from.map_or(number, |site| site / CELL_BYTES);
                let call = self.call(process, site, target, stack);
                let callee = call
                    .map_or(node, |call| self.child(process, node, call, is_busy && node < FOLDED));
                self.stacks
                    .iter_mut()
                    .for_each(|stacks| stacks.annex.fill_call(node, cell, callee));
            }
            Need::Room => _ = self.with_stack(process, |calls| calls.make_room(stack)),
            Need::Leaving => _ = self.with_stack(process, |calls| calls.leave(stack)),
            Need::Return => {
                let pc = self.state.return_address();
                let stack = stack.wrapping_add(RETURN_ADDRESS_BYTES);
                let is_entry = process.regions.plain(pc).is_some()
                    && self.outline(process, pc).starts_function(pc);
                self.change_node(process, |calls| {
                    calls.arrive(Arrival { stack, pc, is_jump: false, is_entry });
                    calls.push(node, stack);
                });
            }
            Need::Unwinding => {
                let arrival = Arrival { stack, pc: 0, is_jump: true, is_entry: false };
                self.change_node(process, |calls| calls.arrive(arrival));
            }
        }
    }

    /// Gives nodes to the folded calls that have led to the top activation. Their return addresses
    /// tell their sites, and the next site the function that each has come to. One whose address a
    /// JIT has moved becomes part of its caller, and those that are suspended stay folded.
    fn unfold_callers(&mut self, process: &mut Process<H>) -> Option<()> {
        let (callers, mut parent) = self.with_stack(process, |calls| calls.folded_callers())?;
        let (tree, folded_in) = (&process.stacks.as_ref()?.tree, tree::unfolded(self.node())?);
        // The latest call whose target is still to be found, and the first activation in it.
        let (mut open, mut first, mut sites) = (None, callers.start, callers.start..=callers.end);
        if tree.is_beyond(folded_in, parent) {
            (open, parent) = (Some((Way::TailCall, tree.node(folded_in).edge.target)), folded_in);
            sites.next();
        }
        for index in sites {
            let slot = self.with_stack(process, |calls| calls.return_slot(index))?;
            // SAFETY: it is a plain word.
            let site = unsafe { sys::read::<u64>(slot) }.unwrap_or(0).wrapping_sub(1);
            if process.regions.find(site).is_none() {
                continue;
            }
            if let Some((way, from)) = open.replace((Way::Call, site)) {
                let target = self.outline(process, site).function(site).unwrap_or(site);
                parent = self.child(process, parent, (way, from, target), true);
                (parent < FOLDED).then_some(())?;
            }
            self.with_stack(process, |calls| calls.set_callers(first..index, parent));
            first = index;
        }
        Some(())
    }

    /// The call that the site with this number has made, if any. The guest is at `target`.
    fn call(
        &mut self,
        process: &mut Process<H>,
        site: u64,
        target: u64,
        stack: u64,
    ) -> Option<Call> {
        let Site { kind, pc, .. } = self.stacks.as_ref().filter(|_| site != 0)?.site(site);
        let way = match kind {
            SiteKind::Call => Way::Call,
            SiteKind::TailCall => Way::TailCall,
            SiteKind::Jump | SiteKind::Switch | SiteKind::Landing => {
                let outline = self.outline(process, target);
                let is_entry = outline.is_blank() || outline.starts_function(target);
                (is_entry && outline.function(pc) != Some(target)).then_some(Way::Jump)?
            }
        };
        // Otherwise it has jumped to a part of itself that the compiler has put elsewhere.
        let is_call =
            !way.is_tail() || self.with_stack(process, |calls| calls.is_at_entry(stack))?;
        is_call.then_some((way, pc, target))
    }

    fn child(
        &mut self,
        process: &mut Process<H>,
        parent: u32,
        (way, site, target): Call,
        is_busy: bool,
    ) -> u32 {
        let [is_site_plain, is_plain] =
            [site, target].map(|pc| process.regions.plain(pc).is_some());
        let claim = match is_busy {
            true => Claim::Busy,
            false if is_site_plain && is_plain || self.is_outside() => Claim::None,
            false => Claim::Generated,
        };
        if parent >= FOLDED
            && claim == Claim::None
            && process.stacks.as_ref().is_some_and(|shared| shared.tree.wants_all())
        {
            return parent;
        }
        let version = if is_plain { 0 } else { version(target) };
        let edge = Edge { site, target, version, way, is_recursive: false };
        let is_wanted = process.stacks.as_ref().is_some_and(|shared| !shared.tree.wants_all())
            && [site, target].into_iter().any(|pc| self.outline(process, pc).is_wanted(pc));
        let Process { stacks: Some(shared), lineage, .. } = process else { return ROOT };
        let moment = || if is_site_plain && is_plain { Default::default() } else { lineage.now() };
        let child =
            shared.tree.child(parent, edge, claim, || Novelty { moment: moment(), is_wanted });
        if std::mem::take(&mut shared.tree.has_overflowed) {
            self.host().on_loss(Loss::TooManyContexts);
        }
        self.define(process, child);
        child
    }

    /// Does what the fragment would for a call or jump that has brought the guest to `pc`.
    /// Returns whether that has entered a function.
    fn enter(
        &mut self,
        process: &mut Process<H>,
        entering: Entering,
        pc: u64,
        stack: u64,
        is_counted: bool,
    ) -> bool {
        let Some(stacks) = &self.stacks else { return false };
        let site = match entering {
            Entering::Direct(number) => number.into(),
            Entering::Indirect => std::mem::take(&mut self.cursor.site) / CELL_BYTES,
        };
        if site != 0 && stacks.site(site).kind == SiteKind::Switch {
            let is_entry = self.outline(process, pc).starts_function(pc);
            if !(is_entry
                && self.with_stack(process, |calls| calls.is_about_to_return(stack)) == Some(true))
            {
                let arrival = Arrival { stack, pc, is_jump: true, is_entry };
                self.change_node(process, |calls| calls.arrive(arrival));
                return false;
            }
        }
        let Some(call) = self.call(process, site, pc, stack) else { return false };
        let callee = self.child(process, self.node(), call, false);
        self.go_into(process, (callee, pc), is_counted, |calls| calls.set_node(callee));
        true
    }

    /// Counts a call of `target`, unless that `is_counted`, and has `change` take the thread to its node.
    fn go_into(
        &mut self,
        process: &mut Process<H>,
        (callee, target): (u32, u64),
        is_counted: bool,
        change: impl FnOnce(&mut Stack),
    ) {
        let entry = annex::Entry::calls(self.node(), callee, 1);
        match &mut self.stacks {
            _ if is_counted => {}
            Some(stacks) if callee < FOLDED => stacks.annex.log.push(entry),
            _ => {
                self.mapping_of(process, target);
                self.table.origins.charge(callee, target, FOLDED_CALL, 1);
                self.limit_charges();
            }
        }
        self.change_node(process, change);
        if self.stacks.as_ref().is_some_and(|stacks| stacks.annex.is_full()) {
            H::on_full_annex(self, process);
        }
    }

    /// An indirect branch to `pc` has come to the engine before the fragment there has followed it.
    #[inline]
    pub(in crate::runtime) fn land(&mut self, process: &mut Process<H>, pc: u64) {
        if self.stacks.is_some() {
            let has_entered =
                self.enter(process, Entering::Indirect, pc, self.state.stack_pointer(), false);
            self.stacks.iter_mut().for_each(|stacks| stacks.own.has_entered = has_entered);
        }
    }

    /// A signal has stopped the guest. This takes the thread back to the node of its last instruction.
    pub(in crate::runtime) fn rewind_stacks(
        &mut self,
        process: &mut Process<H>,
        unfinished: &Unfinished,
    ) {
        if self.with_stack(process, |calls| calls.shift(unfinished.activations.into())).is_some() {
            self.define(process, self.node());
        }
    }

    /// Then this does the rest, given that the guest goes on at `pc` and is as `frame` shows.
    pub(in crate::runtime) fn finish_stacks(
        &mut self,
        process: &mut Process<H>,
        unfinished: &Unfinished,
        pc: u64,
        frame: &Frame,
    ) {
        let Unfinished { entering, is_counted, lacking, .. } = *unfinished;
        let node = self.node();
        if let Some(((counter, times), stacks)) = lacking.zip(self.stacks.as_mut()) {
            stacks.annex.log.push(annex::Entry { node, counter, times });
        }
        if let Some(entering) = entering {
            self.enter(process, entering, pc, frame.stack_pointer(), is_counted);
        }
        self.cursor.site = 0;
    }

    /// The `handler` for `frame` is about to run.
    pub(in crate::runtime) fn enter_handler(
        &mut self,
        process: &mut Process<H>,
        frame: &Frame,
        handler: u64,
    ) {
        if self.stacks.is_some() {
            let callee = self.child(process, self.node(), (Way::Signal, frame.pc, handler), false);
            self.go_into(process, (callee, handler), false, |calls| {
                calls.push(callee, frame.stack_after_handler())
            });
        }
    }

    /// Has `change` work on the activations, which may take the thread to another node.
    pub(super) fn change_node(
        &mut self,
        process: &mut Process<H>,
        change: impl FnOnce(&mut Stack),
    ) {
        self.drain();
        self.with_stack(process, change);
        self.stay_in_benchmark(process);
        self.define(process, self.node());
    }
}

/// A hash of the code at `address`.
fn version(address: u64) -> u32 {
    let mut code = [0_u64; VERSION_BYTES / 8];
    let length = sys::readable_prefix(address, VERSION_BYTES);
    // SAFETY: the bytes are readable. They are copied as another thread may be changing them.
    unsafe { code.as_mut_ptr().cast::<u8>().copy_from(address as *const u8, length) };
    let mix =
        |hash: u64, word: u64| (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (code.into_iter().fold(0, mix) >> 32) as u32
}

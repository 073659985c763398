//! A thread's calls that have not returned, and how it finds its caller when they are not the ones
//! that it thought.
//!
//! Fragments pair a return with a call by the stack pointer. When the two differ, a JIT may have moved
//! the return address, which then tells the call. Otherwise the guest has left frames by `longjmp` or
//! an exception, or has gone to another stack. The engine cannot tell whether it will come back, so it
//! *suspends* the activations: the process keeps each by its stack pointer, for whichever thread comes
//! to return there.
//!
//! Invariant: the first activation is no call. It has the node that the thread's stack was begun or
//! resumed in, and a stack pointer that none can reach.

use std::ops::Range;

use super::tree::Tree;
use crate::arch::abi::RETURN_ADDRESS_BYTES;
use crate::arch::stacks::{Activation, Cursor};
use crate::counts::annex::{Annex, ROOT};

const ACTIVATIONS: usize = 1 << 20;
const SUSPENSIONS: usize = 2 << 20;
/// A stack pointer this near to that of the top activation is taken to be in the same function.
const SMALL_FRAME: u64 = 4 << 10;
/// One this far above that of an activation may still be its caller's.
const LARGE_FRAME: u64 = 64 << 10;

/// A call that may yet return.
#[derive(Clone, Copy, Default)]
struct Suspension {
    stack: u64,
    /// That of the call in which the caller runs, or 0.
    below: u64,
    caller: u32,
    returns_to: u32,
}

/// By their stack pointers. Those of two stacks may fall in one place, and then the older is lost.
/// Zeroed memory is empty.
pub struct Suspensions([Suspension; SUSPENSIONS]);

impl Suspensions {
    fn at(&mut self, stack: u64) -> &mut Suspension {
        let word = stack / RETURN_ADDRESS_BYTES;
        let shift = (word / SUSPENSIONS as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        &mut self.0[word.wrapping_add(shift) as usize % SUSPENSIONS]
    }

    fn find(&mut self, stack: u64) -> Option<Suspension> {
        Some(*self.at(stack)).filter(|found| found.stack == stack && stack != 0)
    }
}

/// Zeroed memory is valid, once it has been [begun](Stack::begin).
pub struct Activations {
    /// The stack pointer when the first was made.
    begun_at: u64,
    /// The stack pointers of two suspensions, or 0: that in which the first runs, and the latest
    /// that the thread has left by a call on another stack.
    below: u64,
    left: u64,
    list: [Activation; ACTIVATIONS],
}

impl Activations {
    pub fn last_address(&self) -> u64 {
        &raw const self.list[ACTIVATIONS - 1] as u64
    }
}

/// How the guest has come to a stack pointer that its top activation does not expect.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub stack: u64,
    /// 0 if it is not known yet.
    pub pc: u64,
    /// It has jumped, and not returned.
    pub is_jump: bool,
    /// A function starts at `pc`.
    pub is_entry: bool,
}

/// All that it takes to change a thread's activations.
pub struct Stack<'a> {
    pub activations: &'a mut Activations,
    pub cursor: &'a mut Cursor,
    pub annex: &'a Annex,
    pub tree: &'a Tree,
    pub suspensions: &'a mut Suspensions,
}

impl Stack<'_> {
    fn top(&self) -> usize {
        let offset = self.cursor.top.wrapping_sub(self.activations.list.as_ptr() as u64);
        (offset as usize / size_of::<Activation>()).min(ACTIVATIONS - 1)
    }

    fn set_top(&mut self, top: usize) {
        let activation = &self.activations.list[top];
        (self.cursor.top, self.cursor.row) =
            (std::ptr::from_ref(activation) as u64, activation.row);
    }

    fn node_at(&self, index: usize) -> u32 {
        self.annex.node(self.activations.list[index].row)
    }

    pub fn node(&self) -> u32 {
        self.node_at(self.top())
    }

    /// Has the top activation go on in `node`.
    pub fn set_node(&mut self, node: u32) {
        let top = self.top();
        self.activations.list[top].row = self.annex.row(node);
        self.set_top(top);
    }

    /// Has every activation go on in `node`.
    pub fn set_all(&mut self, node: u32) {
        self.set_callers(0..self.top(), node);
        self.set_node(node);
    }

    /// Has the latest activations go on in `new`, as far down as they are all in `old`.
    pub fn replace_latest(&mut self, old: u32, new: u32) {
        let top = self.top();
        let first = (0..=top).rev().take_while(|&index| self.node_at(index) == old).last();
        self.set_callers(first.map_or(0..0, |first| first..top + 1), new);
        self.set_top(top);
    }

    /// Moves the top by so many activations, which are still as they were.
    pub fn shift(&mut self, activations: isize) {
        self.set_top(self.top().saturating_add_signed(activations).min(ACTIVATIONS - 1));
    }

    /// Leaves only the first activation.
    pub fn begin(&mut self, node: u32, stack: u64) {
        self.activations.list[0] =
            Activation { stack: u64::MAX, row: self.annex.row(node), returns_to: 0 };
        (self.activations.begun_at, self.activations.below) = (stack, 0);
        self.set_top(0);
    }

    /// Takes the activations of the thread whose stack this one is to run on.
    pub fn copy(&mut self, activations: &Activations, cursor: &Cursor, annex: &Annex) {
        let in_use =
            activations.list.iter().take_while(|&it| std::ptr::from_ref(it) as u64 <= cursor.top);
        for (index, activation) in in_use.enumerate() {
            self.activations.list[index] =
                Activation { row: self.annex.row(annex.node(activation.row)), ..*activation };
            self.set_top(index);
        }
        self.activations.begun_at = activations.begun_at;
    }

    pub fn make_room(&mut self, stack: u64) {
        if self.top() == ACTIVATIONS - 1 {
            self.leave(stack);
        }
    }

    /// The function that runs goes on at another `stack`, and any thread may return to its callers.
    pub fn leave(&mut self, stack: u64) {
        let left = self.stack_of(self.top());
        self.switch(self.node(), stack);
        (self.activations.below, self.activations.left) = (left, left);
    }

    /// The stack pointer by which an activation is kept, once it is suspended.
    fn stack_of(&self, index: usize) -> u64 {
        if index == 0 { self.activations.below } else { self.activations.list[index].stack }
    }

    /// Adds an activation in `node`, which ends when the stack pointer is back at `stack`.
    pub fn push(&mut self, node: u32, stack: u64) {
        self.make_room(stack);
        let top = self.top() + 1;
        self.activations.list[top] = Activation { stack, row: self.annex.row(node), returns_to: 0 };
        self.set_top(top);
    }

    /// Whether the function that runs has nothing on the stack, as far as can be told.
    pub fn is_at_entry(&self, stack: u64) -> bool {
        self.top() == 0 || self.is_about_to_return(stack)
    }

    /// Whether the return address of the top activation is on top of the stack.
    pub fn is_about_to_return(&self, stack: u64) -> bool {
        self.activations.list[self.top()].stack == stack.wrapping_add(RETURN_ADDRESS_BYTES)
    }

    /// The activations below the top that are in its folded node, with the node of the one below them.
    pub fn folded_callers(&self) -> (Range<usize>, u32) {
        let (top, node) = (self.top(), self.node());
        let first = (1..top).rev().take_while(|&index| self.node_at(index) == node).last();
        let first = first.unwrap_or(top);
        (first..top, self.node_at(first.saturating_sub(1)))
    }

    /// Where the return address of an activation is.
    pub fn return_slot(&self, index: usize) -> u64 {
        self.activations.list[index].stack.wrapping_sub(RETURN_ADDRESS_BYTES)
    }

    /// Has some activations below the top go on in `node`.
    pub fn set_callers(&mut self, callers: Range<usize>, node: u32) {
        let row = self.annex.row(node);
        self.activations.list[callers].iter_mut().for_each(|caller| caller.row = row);
    }

    /// Suspends the activations above `index`.
    fn unwind_to(&mut self, index: usize) {
        for above in index + 1..=self.top() {
            let (stack, below) = (self.stack_of(above), self.stack_of(above - 1));
            let (caller, returns_to) =
                (self.node_at(above - 1), self.activations.list[above].returns_to);
            *self.suspensions.at(stack) = Suspension { stack, below, caller, returns_to };
        }
        self.set_top(index);
    }

    fn switch(&mut self, node: u32, stack: u64) {
        self.unwind_to(0);
        self.begin(node, stack);
    }

    /// Finds the function that the guest has come to, by the surest sign that there is.
    pub fn arrive(&mut self, Arrival { stack, pc, is_jump, is_entry }: Arrival) {
        // Then it may be in the middle of a caller, as at the handler of an exception.
        let may_be_unwinding = is_jump && !is_entry;
        let (top, tree) = (self.top(), self.tree);
        let stack_at = |index: usize| self.activations.list[index].stack;
        let latest = |is_it: &dyn Fn(usize) -> bool| (1..=top).rev().find(|&index| is_it(index));
        let [suspension, left, below] = [stack, self.activations.left, self.activations.below]
            .map(|at| self.suspensions.find(at));
        let is_here = |returns_to: u32| pc != 0 && returns_to == pc as u32;
        let ends_at = |index: usize| is_here(self.activations.list[index].returns_to);
        let may_end =
            |call: &Suspension| is_here(call.returns_to) || pc != 0 && call.returns_to == 0;
        let is_in_caller = |index: usize| {
            stack.wrapping_sub(stack_at(index)) < LARGE_FRAME && stack < stack_at(index - 1)
        };
        // Some interpreters make calls by pushing an address, and return there from further down.
        let near = if is_jump || is_entry { SMALL_FRAME } else { LARGE_FRAME };
        let is_near = match top {
            0 => stack.abs_diff(self.activations.begun_at) < near,
            _ => stack_at(top).wrapping_sub(stack) < near,
        };
        // A JIT's function may drop its arguments, or have a call for a prologue, which leaves a frame.
        let may_have_moved = |from: u64| stack.abs_diff(from) < SMALL_FRAME && !is_entry;
        let mut within_reach = (1..=top).rev().take_while(|&index| may_have_moved(stack_at(index)));

        if let Some(index) = latest(&|index| stack_at(index) == stack && ends_at(index)) {
            self.unwind_to(index - 1);
        } else if let Some(found) = suspension.filter(may_end) {
            self.resume(found);
        } else if let Some(index) = within_reach.find(|&index| ends_at(index)) {
            // Those calls have ended. If they were suspended, a later return might be taken for theirs.
            self.set_top(index - 1);
        } else if let Some(found) =
            below.filter(|call| may_have_moved(call.stack) && is_here(call.returns_to))
        {
            self.resume(found);
        } else if let Some(index) = latest(&|index| stack_at(index) == stack) {
            self.unwind_to(index - 1);
        } else if may_be_unwinding
            && let Some(index) = latest(&|index| index > 1 && is_in_caller(index))
        {
            self.unwind_to(index - 1);
        } else if may_be_unwinding && let Some(left) = left.filter(may_end) {
            let moved = self.follow_move(left, stack);
            self.resume(moved);
        } else if may_be_unwinding && let Some(found) = suspension {
            self.resume(found);
        } else if let Some(caller) = tree.caller(self.node(), pc) {
            self.switch(caller, stack);
        } else if may_be_unwinding && top > 0 && is_in_caller(1) {
            self.unwind_to(0);
        } else if !is_near {
            self.switch(ROOT, stack);
        }
    }

    fn resume(&mut self, Suspension { stack, below, caller, .. }: Suspension) {
        *self.suspensions.at(stack) = Suspension::default();
        self.switch(caller, stack);
        (self.activations.below, self.activations.left) = (below, 0);
    }

    /// The call that the thread has `left` returns to a copy of its stack, as after Go has grown one.
    /// Moves it there, with those below it.
    fn follow_move(&mut self, left: Suspension, stack: u64) -> Suspension {
        let distance = stack.wrapping_sub(left.stack);
        let moved = |old: Suspension| {
            let below = if old.below == 0 { 0 } else { old.below.wrapping_add(distance) };
            Suspension { stack: old.stack.wrapping_add(distance), below, ..old }
        };
        let mut next = Some(left);
        while let Some(old) = next {
            *self.suspensions.at(old.stack) = Suspension::default();
            next = self.suspensions.find(old.below).filter(|below| below.stack > old.stack);
            *self.suspensions.at(moved(old).stack) = moved(old);
        }
        moved(left)
    }
}

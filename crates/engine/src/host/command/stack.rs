//! The stack with which a program starts: as the kernel left it for the bootstrap, and as the
//! kernel would have laid it out for the program.
//!
//! From the top down it holds a null, the file's name, the strings of the environment and of the
//! arguments, the platform's name, random bytes, the auxiliary vector, the two arrays, and the
//! number of arguments.

use std::ffi::{CStr, c_char};
use std::ops::Range;

use libc::{AT_EXECFN, AT_NULL, AT_PLATFORM, AT_RANDOM};

use super::hand_over::HandOver;
use crate::arch::abi::PLATFORM;
use crate::fixed::List;
use crate::os::sys;

const WORD: u64 = size_of::<u64>() as u64;
/// In a repeatable run, what the kernel left counts as a multiple of this.
const ROOM: u64 = 16 << 10;

pub type Auxiliary = List<[u64; 2], 64>;

/// What the kernel left.
#[derive(Clone, Copy)]
pub struct Given {
    pointer: *mut u64,
    arguments: usize,
    /// Without the hand-over, which follows them.
    variables: usize,
}

/// What the program gets.
pub struct Laid {
    pub pointer: u64,
    /// The strings of each.
    pub arguments: Range<u64>,
    pub environment: Range<u64>,
    pub auxiliary: Auxiliary,
}

impl Given {
    /// # Safety
    /// `pointer` must be the bootstrap's first stack pointer. Once [`Given::lay_out`] or
    /// [`Given::without_hand_over`] has been called, nothing of this may be used again.
    pub unsafe fn new(pointer: *mut u64) -> Self {
        // SAFETY: the caller's promise. The bootstrap has found the hand-over.
        unsafe {
            let arguments = *pointer as usize;
            let rest = pointer.add(arguments + 3);
            let variables = (0..).take_while(|&index| *rest.add(index) != 0).count();
            Self { pointer, arguments, variables }
        }
    }

    fn word(&self, index: usize) -> u64 {
        // SAFETY: each caller names a word of the layout.
        unsafe { *self.pointer.add(index) }
    }

    fn hand_over(&self) -> u64 {
        self.word(self.arguments + 2 + self.variables)
    }

    /// The name by which the program was started.
    pub fn name(&self) -> &CStr {
        // SAFETY: it ends the hand-over.
        unsafe { CStr::from_ptr((self.hand_over() as *const c_char).add(HandOver::LETTERS)) }
    }

    fn vector(&self) -> impl Iterator<Item = [u64; 2]> {
        let indices = (self.arguments + self.variables + 4..).step_by(2);
        let keys = indices.take_while(|&index| self.word(index) != AT_NULL);
        keys.map(|index| [self.word(index), self.word(index + 1)])
    }

    /// A value of the auxiliary vector, or 0.
    pub fn auxiliary(&self, wanted: u64) -> u64 {
        self.vector().find(|&[key, _]| key == wanted).map_or(0, |[_, value]| value)
    }

    /// Where the stack ends, which is at the end of a page.
    pub fn top(&self) -> u64 {
        // SAFETY: the kernel's name for the bootstrap is a C string.
        let name = unsafe { CStr::from_ptr(self.auxiliary(AT_EXECFN) as *const c_char) };
        name.as_ptr() as u64 + name.count_bytes() as u64 + 1 + WORD
    }

    /// The arrays of the arguments and of the environment, for a native `exec`.
    pub fn without_hand_over(self) -> (*mut u64, *mut u64) {
        // SAFETY: all three are words of the layout.
        unsafe {
            let environment = self.pointer.add(self.arguments + 2);
            *environment.add(self.variables) = 0;
            (self.pointer.add(1), environment)
        }
    }

    /// Lays the program's stack out to the byte, since the work of string functions depends on
    /// alignment. It replaces this one if it `may_move` the strings, and otherwise goes below it.
    /// `change` gives the program's own values of the auxiliary vector.
    ///
    /// In a `repeatable` run the name, the environment and the arguments each start a page. So the
    /// length of one, as of a folder's name in it, moves neither the others nor the stack.
    pub fn lay_out(
        self,
        may_move: bool,
        repeatable: bool,
        change: impl Fn(u64) -> Option<u64>,
    ) -> Laid {
        let strings = self.word(if self.arguments == 0 { 2 } else { 1 })..self.hand_over();
        let variables = self.word(self.arguments + 2);
        let (old_pointer, name) = (self.pointer as u64, self.name().to_bytes_with_nul());
        let name = name.as_ptr() as u64..name.as_ptr_range().end as u64;
        let mut auxiliary = Auxiliary::new();
        self.vector().chain([[AT_NULL, 0]]).for_each(|pair| auxiliary.push(pair));
        let (top, may_move) = (self.top(), may_move && !repeatable);
        let mut stack = Stack(match may_move {
            true => top,
            false if repeatable => top - (top - old_pointer).next_multiple_of(ROOM),
            false => sys::page_down(old_pointer),
        });
        // SAFETY: the stack is the program's now. What moves goes up, the highest part first, or to
        // a place of its own.
        unsafe {
            let given = *(self.auxiliary(AT_RANDOM) as *const [u8; 16]);
            let random = if repeatable { *b"repeatable run.." } else { given };
            stack.push(&[0_u64]);
            let parts = [name.clone(), variables..strings.end, strings.start..variables];
            let [name_at, environment, arguments] = parts.map(|part| {
                let length = part.end - part.start;
                if repeatable {
                    stack.0 = sys::page_down(stack.0 - length.max(1)) + length;
                }
                let start = stack.push_from(part);
                start..start + length
            });
            let clear = |bytes: Range<u64>| {
                (bytes.start as *mut u8).write_bytes(0, (bytes.end - bytes.start) as usize);
            };
            clear(if may_move { old_pointer..arguments.start } else { strings.end..name.end });
            stack.0 &= !15;
            let (platform, random) = (stack.push(PLATFORM), stack.push(&random));
            for [key, value] in auxiliary.iter_mut() {
                *value = match *key {
                    AT_EXECFN => name_at.start,
                    AT_PLATFORM => platform,
                    AT_RANDOM => random,
                    key => change(key).unwrap_or(*value),
                };
            }
            let words = 3 + self.arguments + self.variables + 2 * auxiliary.len();
            let pointer = (stack.0 - WORD * words as u64) & !15;
            let mut word = pointer as *mut u64;
            let mut append = |value| {
                word.write(value);
                word = word.add(1);
            };
            append(self.arguments as u64);
            for (count, mut string) in
                [(self.arguments, arguments.start), (self.variables, environment.start)]
            {
                for _ in 0..count {
                    append(string);
                    string += CStr::from_ptr(string as *const c_char).count_bytes() as u64 + 1;
                }
                append(0);
            }
            auxiliary.as_flattened().iter().copied().for_each(append);
            Laid { pointer, arguments, environment, auxiliary }
        }
    }
}

/// The lowest address in use.
struct Stack(u64);

impl Stack {
    unsafe fn push<T: Copy>(&mut self, items: &[T]) -> u64 {
        let bytes = items.as_ptr_range();
        // SAFETY: the caller's promise.
        unsafe { self.push_from(bytes.start as u64..bytes.end as u64) }
    }

    /// # Safety
    /// The bytes must be readable, and the memory below the stack unused but for them.
    unsafe fn push_from(&mut self, bytes: Range<u64>) -> u64 {
        let length = bytes.end - bytes.start;
        self.0 -= length;
        // SAFETY: the caller's promise.
        unsafe { (self.0 as *mut u8).copy_from(bytes.start as *const u8, length as usize) };
        self.0
    }
}

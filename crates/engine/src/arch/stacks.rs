//! What emitted code shares with the runtime to count by calling context.
//!
//! Each *node* of the tree of calling contexts has a *row* in the thread's table of [`Cell`]s, and
//! the cell of a counter is that many places into the row. Rows overlap, and are nearly empty. So
//! the table is a cache: a cell's tag tells which row has it now, and the runtime fills the cell
//! when a fragment finds another's.
//!
//! Invariant: the thread's node is that of its top [`Activation`]. [`Cursor::row`] is only a copy.

/// A block's executions in one node, or the calls that lead from one node to another.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Cell {
    /// It overflows into the tag, so the next call finds that the cell must be filled anew.
    pub calls: u32,
    /// The low half of the row's address, plus a [`Use`].
    pub tag: u32,
    /// For a block, its executions. For calls, in the low half the distance from this row to the
    /// callee's, and in the high half the [`Cursor::site`] that a landing expects.
    pub value: u64,
}

pub const CELL_BYTES: u64 = size_of::<Cell>() as u64;

/// A row's address is this far into its first cell, so that no tag is 0.
pub const ROW_BIAS: u64 = CELL_BYTES / 2;

impl Cell {
    pub fn empty(row: u64, purpose: Use) -> Self {
        Self { calls: 0, tag: row as u32 + purpose as u32, value: 0 }
    }
}

/// What a cell is used for.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Block = 0,
    /// By a direct call or tail call, at the number of its [`Site`].
    Call = 2,
    /// By the start of a function, at the sum of its number and that of the site that led there.
    Landing = 4,
}

/// A call that has not returned.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Activation {
    /// The stack pointer once it has.
    pub stack: u64,
    /// The row in which the callee runs.
    pub row: u64,
    /// The low half of its return address, or 0 if no instruction has made the call.
    pub returns_to: u32,
}

/// With the models on: their logs up to these ends belong to this row. All are low halves of addresses.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Mark {
    pub row: u32,
    pub blocks_end: u32,
    pub records_end: u32,
}

/// Where a thread is in the tree. Zeroed memory is valid.
#[repr(C)]
pub struct Cursor {
    pub row: u64,
    /// The address of the top activation.
    pub top: u64,
    /// The number of the latest indirect call or jump, times [`CELL_BYTES`]. 0 after a return.
    pub site: u64,
    /// Where the next [`Mark`] goes.
    pub marks_end: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteKind {
    /// The start of a function, as an indirect branch reaches it.
    Landing,
    Call,
    /// A direct jump to the start of another function.
    TailCall,
    /// An indirect jump, which may be a tail call.
    Jump,
    /// One that follows the loading of the stack pointer, as in `longjmp`. It always comes to the
    /// engine, as if the jump table did not know its target.
    Switch,
}

/// A place where the node may change. It has the number of a counter.
#[derive(Clone, Copy)]
pub struct Site {
    pub kind: SiteKind,
    /// Its last byte, which a return address tells too.
    pub pc: u64,
    /// 0 for an indirect branch.
    pub target: u64,
}

/// Why a fragment needs the runtime. It goes on after the jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The cell of the block whose counter is the exit's `pc`.
    Block,
    /// The cell of the site whose number that is.
    Callee,
    /// Room for another activation.
    Room,
    /// The guest has loaded the stack pointer, and is about to make a call there.
    Leaving,
    /// The top activation must be the one that this return ends.
    Return,
    /// The stack pointer has passed the top activation.
    Unwinding,
}

/// The call that the guest has made, and whose node it has not entered yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entering {
    /// That of the site with this number.
    Direct(u32),
    /// That of [`Cursor::site`].
    Indirect,
}

/// What is left to do for the cells and activations to agree with the guest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unfinished {
    /// The activations to add to the top, which has moved before the guest's stack pointer has.
    pub activations: i8,
    pub entering: Option<Entering>,
    /// Its cell has counted that call.
    pub is_counted: bool,
    /// A counter whose cell lacks so many executions.
    pub lacking: Option<(u32, u64)>,
}

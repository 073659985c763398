//! A thread's counts by calling context, which lie in the ledger after its table.
//!
//! Invariants: a block's executions in a node are those of its cell, if the node's row has that now,
//! plus its entries in the log. Each node that these name is defined here, after its parent.

use std::sync::atomic::Ordering::Release;
use std::sync::atomic::compiler_fence;

use super::table::COUNTERS;
use crate::arch::abi::PageAligned;
use crate::arch::stacks::{CELL_BYTES, Cell, ROW_BIAS, Use};
use crate::fixed::List;
use crate::locator::{Boundary, Moment};
use crate::work::Counts;

/// One for each node.
pub const ROWS: usize = 1 << 20;
/// The golden section of the rows. Its multiples put the rows of any run of nodes far apart.
const SPREAD: u32 = 648_055;
const INVERSE_SPREAD: u32 = 255_559;
const _: () = assert!(SPREAD.wrapping_mul(INVERSE_SPREAD) % ROWS as u32 == 1);
/// The next few cells of a row are filled with a block's, if they are empty, as the blocks that were
/// translated next often run next.
const CELLS_AHEAD: usize = 8;
/// More than any one visit to the engine adds to the log.
const SPARE_ENTRIES: usize = 64;
pub const MAX_BOUNDARIES: usize = 2 << 20;

/// The node in which a thread starts.
pub const ROOT: u32 = 0;
/// Added to a node, this gives its *folded* child: that of all calls from there for which the tree
/// has no room, and of all that they lead to.
pub const FOLDED: u32 = ROWS as u32 / 2;
/// Where only the contexts of benchmarks are kept, the node of all the rest.
pub const OUTSIDE: u32 = ROOT | FOLDED;
/// The cell of a call into a folded node starts with so many, and so runs out after 1,024 more. That
/// tells the runtime where folded code is busy.
const FOLDED_HEAD_START: u32 = 1024_u32.wrapping_neg();
/// The kind of a charge that stands for a call within a folded node, to its address.
pub const FOLDED_CALL: usize = Counts::KINDS;

/// Zeroed memory is empty.
#[repr(C)]
pub struct Annex {
    _own_pages: PageAligned,
    pub cells: [Cell; Annex::CELLS],
    /// The tag of row 0, which depends on where the thread has this.
    pub first_tag: u32,
    /// The cells that are not empty.
    pub filled: List<u32, { Annex::CELLS }>,
    /// What cells held when another row took them.
    pub log: List<Entry, { 2 << 20 }>,
    pub definitions: List<Definition, ROWS>,
    /// For each node: 0, or 1 more than the index of its definition.
    indices: [u32; ROWS],
    /// Where the launcher puts an [outline](crate::Locator::outline) that the thread has asked for.
    pub outline: List<Boundary, MAX_BOUNDARIES>,
}

/// How often something has happened in a node.
#[derive(Clone, Copy)]
pub struct Entry {
    pub node: u32,
    /// That of a block, or one of the constants here.
    pub counter: u32,
    pub times: u64,
}

impl Entry {
    /// The node was entered from another.
    pub const CALLS: u32 = u32::MAX;
    /// A site led from the node to itself, which is a call only if the node is recursive.
    pub const LOOPS: u32 = u32::MAX - 1;
    /// Added to the number of a site or a landing: it was called in a folded node.
    pub const FOLDED_CALLS: u32 = 1 << 30;

    pub fn calls(caller: u32, callee: u32, times: u64) -> Self {
        let counter = if caller == callee { Self::LOOPS } else { Self::CALLS };
        Self { node: callee, counter, times }
    }

    /// What the cell at `index` holds, if anything.
    pub fn of_cell(cell: Cell, index: usize, first_tag: u32) -> Option<Self> {
        let offset = cell.tag.wrapping_sub(first_tag);
        let (row, rest) = (offset / CELL_BYTES as u32, offset % CELL_BYTES as u32);
        let (node, calls) = (node_of(row), u64::from(rest & 1) << 32 | u64::from(cell.calls));
        let callee = node_of(row.wrapping_add_signed(cell.value as i32 / CELL_BYTES as i32));
        let (number, site) = ((index as u32).wrapping_sub(row), (cell.value >> 32) as u32);
        let entry = match rest & !1 {
            purpose if purpose == Use::Block as u32 => {
                Self { node, counter: number, times: cell.value }
            }
            // A return has led to the start of a function.
            purpose if purpose == Use::Landing as u32 && site == 0 => return None,
            _ if callee >= FOLDED => {
                let number = number.wrapping_sub(site / CELL_BYTES as u32);
                let times = calls.wrapping_sub(FOLDED_HEAD_START.into());
                Self { node: callee, counter: number | Self::FOLDED_CALLS, times }
            }
            _ => Self::calls(node, callee, calls),
        };
        (entry.times != 0).then_some(entry)
    }
}

/// The number of a direct call's site; or that of a landing, and the site that it was reached `from`.
#[derive(Clone, Copy)]
pub struct CallSite {
    pub number: usize,
    pub from: Option<u64>,
}

/// An address, and the number of its mapping in the table's origins.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(2))]
pub struct Spot {
    pub address: u64,
    pub mapping: u16,
}

/// How a node is reached from its parent. The target of the root is in the program.
#[derive(Clone, Copy)]
pub struct Definition {
    pub node: u32,
    pub parent: u32,
    pub site: Spot,
    pub target: Spot,
    pub moment: Moment,
    /// The number of a [`Way`](crate::Way), or else it is folded.
    pub way: u8,
    pub is_recursive: u8,
}

impl Definition {
    pub fn folded(node: u32, parent: u32) -> Self {
        let (site, target, moment) = Default::default();
        Self { node, parent, site, target, moment, way: u8::MAX, is_recursive: 0 }
    }
}

/// Where only the contexts of benchmarks are kept, whether `node` is one.
pub fn is_in_benchmark(node: u32) -> bool {
    node != ROOT && node != OUTSIDE
}

fn row_of(node: u32) -> usize {
    node.wrapping_mul(SPREAD) as usize % ROWS
}

fn node_of(row: u32) -> u32 {
    row.wrapping_mul(INVERSE_SPREAD) % ROWS as u32
}

impl Annex {
    /// A landing's cell is as far into a row as the sum of two numbers.
    pub const CELLS: usize = ROWS + 2 * COUNTERS;

    /// The thread has this where it will stay.
    pub fn start(&mut self) {
        self.first_tag = self.row(ROOT) as u32;
    }

    pub fn is_full(&self) -> bool {
        self.log.room() < SPARE_ENTRIES
    }

    /// The address by which emitted code knows `node`.
    #[inline]
    pub fn row(&self, node: u32) -> u64 {
        self.cells.as_ptr() as u64 + ROW_BIAS + row_of(node) as u64 * CELL_BYTES
    }

    /// The node of a row's address, or of its low half.
    #[inline]
    pub fn node(&self, row: u64) -> u32 {
        node_of((row as u32).wrapping_sub(self.row(ROOT) as u32) / CELL_BYTES as u32)
    }

    /// Gives `node` the cell for the block with this `counter`.
    #[inline]
    pub fn fill_block(&mut self, node: u32, counter: usize) {
        let (index, cell) = (row_of(node) + counter, Cell::empty(self.row(node), Use::Block));
        self.fill(index, cell);
        for ahead in index + 1..Self::CELLS.min(index + CELLS_AHEAD) {
            if self.cells[ahead].tag == 0 {
                self.fill(ahead, cell);
            }
        }
    }

    /// The index of the cell for a call from `node`, and that cell with no callee.
    fn call(&self, node: u32, CallSite { number, from }: CallSite) -> (usize, Cell) {
        let (purpose, site) = from.map_or((Use::Call, 0), |site| (Use::Landing, site));
        let index = row_of(node) + number + (site / CELL_BYTES) as usize;
        (index, Cell { value: site << 32, ..Cell::empty(self.row(node), purpose) })
    }

    /// Whether that cell was the node's until it had counted all the calls that it can.
    pub fn has_run_out(&self, node: u32, site: CallSite) -> bool {
        let (index, own) = self.call(node, site);
        self.cells.get(index).is_some_and(|cell| cell.tag == own.tag + 1)
    }

    pub fn fill_call(&mut self, node: u32, site: CallSite, callee: u32) {
        let (index, mut cell) = self.call(node, site);
        cell.value |= u64::from(self.row(callee).wrapping_sub(self.row(node)) as u32);
        cell.calls = if callee >= FOLDED { FOLDED_HEAD_START } else { 0 };
        self.fill(index, cell);
    }

    #[inline]
    fn fill(&mut self, index: usize, cell: Cell) {
        let Some(place) = self.cells.get_mut(index) else { return };
        let old = std::mem::replace(place, cell);
        // If the thread is killed here, a count is not placed. It must not be placed twice.
        compiler_fence(Release);
        if old.tag == 0 {
            self.filled.push(index as u32);
        } else if let Some(entry) = Entry::of_cell(old, index, self.first_tag) {
            self.log.push(entry);
        }
    }

    #[inline]
    pub fn definition(&self, node: u32) -> Option<&Definition> {
        self.definitions.get((self.indices[node as usize % ROWS] as usize).wrapping_sub(1))
    }

    #[inline]
    pub fn knows(&self, node: u32) -> bool {
        self.indices[node as usize % ROWS] != 0
    }

    /// Defines `node` and its ancestors, as far as they are new, by what `definition` gives for each.
    pub fn define(&mut self, mut node: u32, mut definition: impl FnMut(u32) -> Option<Definition>) {
        let first = self.definitions.len();
        while !self.knows(node)
            && let Some(definition) = definition(node)
        {
            self.definitions.push(definition);
            self.indices[node as usize % ROWS] = u32::MAX;
            node = definition.parent;
        }
        self.definitions[first..].reverse();
        for (index, definition) in self.definitions.iter().enumerate().skip(first) {
            self.indices[definition.node as usize % ROWS] = index as u32 + 1;
        }
    }
}

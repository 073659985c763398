//! Adds up the models' counts, and tells whoever counts by function where they come from.

use crate::work::{Count, Counts};

/// So much of a count is due to the instruction at `pc`, in the calling context `node`.
pub struct Charge {
    pub node: u32,
    pub pc: u64,
    pub count: Count,
    pub amount: u64,
}

/// Is told of each charge, if the account is itemized.
pub type Itemize<'a> = dyn FnMut(Charge) + 'a;

/// Zeroed memory is valid.
pub struct Account {
    pub is_itemized: bool,
    /// The calling context of the entries that are being replayed.
    pub node: u32,
    /// Since the last drain.
    pub totals: Counts,
}

impl Account {
    #[inline(always)]
    pub fn charge(&mut self, pc: u64, count: Count, amount: u64, itemize: &mut Itemize) {
        self.totals[count] += amount;
        if self.is_itemized && amount != 0 {
            itemize(Charge { node: self.node, pc, count, amount });
        }
    }
}

//! The events and options of an event set.

use std::ffi::c_int;

use crate::abi::*;
use crate::meter::Setup;

#[derive(Clone)]
pub struct Plan {
    pub members: Vec<Member>,
    pub setup: Setup,
    /// Whether it has been given to the component, and so has taken the defaults.
    pub is_assigned: bool,
    pub handler: PAPI_overflow_handler_t,
}

#[derive(Clone)]
pub struct Member {
    pub code: c_int,
    /// As hwtally spells it.
    pub name: String,
    /// How many events make an overflow; 0 for none.
    pub threshold: u64,
}

impl Plan {
    pub const EMPTY: Self =
        Self { members: Vec::new(), setup: Setup::DEFAULT, is_assigned: false, handler: None };

    pub fn position(&self, code: c_int) -> Option<usize> {
        self.members.iter().position(|member| member.code == code)
    }
}

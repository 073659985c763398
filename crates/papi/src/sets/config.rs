//! The events and options of an event set.

use std::ffi::c_int;

use super::profile::Profile;
use crate::abi::*;
use crate::options::Options;

#[derive(Clone)]
pub struct Config {
    pub members: Vec<Member>,
    pub options: Options,
    /// Whether it has been assigned to the component, which is when it takes the default options.
    pub is_assigned: bool,
    pub handler: PAPI_overflow_handler_t,
}

#[derive(Clone)]
pub struct Member {
    pub code: c_int,
    /// hwtally's name for it.
    pub name: String,
    /// The number of events between overflows; 0 for no overflows.
    pub threshold: u64,
    /// Where its overflows are counted, if they do not go to the handler.
    pub profile: Option<Profile>,
}

impl Config {
    pub const EMPTY: Self =
        Self { members: Vec::new(), options: Options::DEFAULT, is_assigned: false, handler: None };

    pub fn position(&self, code: c_int) -> Option<usize> {
        self.members.iter().position(|member| member.code == code)
    }
}

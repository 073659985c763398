//! Event codes. A preset's is fixed, and a user-defined event's is its place in the file. Any other
//! name gets the next native code when first seen.

mod names;
pub mod presets;
pub mod user;

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, c_int};

use hwtally::Counter;
use hwtally::{Machine, embed};

use crate::abi::*;
use crate::counter::IntegerCounter;
use crate::failure::{Failure, Result};
use crate::options::Options;
use user::{UserEvents, is_user_defined};

pub struct Events {
    natives: Option<NativeEvents>,
    user: Option<UserEvents>,
    /// The presets that are defined here, and whether each can be counted, once that was tried.
    presets: Option<BTreeMap<c_int, Option<bool>>>,
}

#[derive(Default)]
pub struct NativeEvents {
    /// By code. The first `listed` are those that `PAPI_enum_event` lists.
    all: Vec<NativeEvent>,
    pub listed: usize,
    /// By name, in lower case.
    indices: HashMap<String, usize>,
}

pub struct NativeEvent {
    name: String,
    pub description: &'static str,
}

impl NativeEvents {
    fn of_this_machine() -> Result<Self> {
        let mut natives = Self::default();
        let machine = Machine::new();
        if Counter::builder().machine(&machine).chooses_engine()? {
            for name in embed::engine_events() {
                natives.code(name, "An event of hwtally's counting engine");
            }
        } else if !machine.core_pmus().is_empty() {
            for entry in machine.cores()?.iter().flat_map(|core| core.cpu.events()) {
                natives.code(
                    entry.name(),
                    entry.description().unwrap_or("An event of this processor"),
                );
            }
        }
        for (name, is_software) in embed::generic_events() {
            // Programs that want hardware events look for these words, which PAPI's texts have.
            let description = match is_software {
                true => "An event that Linux counts itself, one of PERF_COUNT_SW",
                false => "An event of the PMU that Linux names alike on every machine",
            };
            natives.code(&format!("perf::{}", name.to_uppercase()), description);
        }
        natives.listed = natives.all.len();
        Ok(natives)
    }

    fn find(&self, name: &str) -> Option<c_int> {
        self.indices.get(&name.to_ascii_lowercase()).map(|&index| PAPI_NATIVE_MASK | index as c_int)
    }

    fn code(&mut self, name: &str, description: &'static str) -> c_int {
        let index = *self.indices.entry(name.to_ascii_lowercase()).or_insert_with(|| {
            self.all.push(NativeEvent { name: name.to_owned(), description });
            self.all.len() - 1
        });
        PAPI_NATIVE_MASK | index as c_int
    }

    pub fn get(&self, code: c_int) -> Result<&NativeEvent> {
        let index = (code & PAPI_UE_MASK == PAPI_NATIVE_MASK).then_some(code & PAPI_UE_AND_MASK);
        let native = index.and_then(|index| self.all.get(index as usize));
        native.ok_or_else(|| {
            Failure::new(PAPI_ENOEVNT, format!("{code:#x} is not the code of an event"))
        })
    }
}

impl Events {
    pub const NEW: Self = Self { natives: None, user: None, presets: None };

    pub fn user(&mut self) -> &mut UserEvents {
        self.user.get_or_insert_with(UserEvents::from_environment)
    }

    pub fn natives(&mut self) -> Result<&mut NativeEvents> {
        let natives = self.natives.take().map_or_else(NativeEvents::of_this_machine, Ok)?;
        Ok(self.natives.insert(natives))
    }

    /// The code of a valid name, whether or not it can be counted here.
    pub fn code(&mut self, name: &CStr) -> Result<c_int> {
        let name = name.to_string_lossy();
        if let Some(code) = presets::code(&name).or_else(|| self.user().code(&name)) {
            return Ok(code);
        }
        let natives = self.natives()?;
        if let Some(code) = natives.find(&name) {
            return Ok(code);
        }
        if name.len() >= PAPI_HUGE_STR_LEN {
            return Err(Failure::because(PAPI_ENOEVNT, "no event has so long a name"));
        }
        Counter::builder().check(&names::translate(&name))?;
        Ok(natives.code(&name, "An event that the program named"))
    }

    /// PAPI's name for an event.
    pub fn name(&mut self, code: c_int) -> Result<&str> {
        if presets::is_preset(code) {
            return Ok(presets::find(code).ok_or(PAPI_ENOTPRESET)?.name);
        }
        if is_user_defined(code) {
            return Ok(&self.user().get(code)?.name);
        }
        Ok(&self.natives()?.get(code)?.name)
    }

    /// hwtally's name for an event.
    pub fn hwtally_name(&mut self, code: c_int) -> Result<String> {
        presets::reject_unassigned(code)?;
        // The user's file may define a preset anew.
        let redefined = presets::find(code).and_then(|preset| self.user().code(preset.name));
        match redefined.unwrap_or(code) {
            code if is_user_defined(code) => Ok(self.user().get(code)?.hwtally_name.clone()),
            code => self.name(code).map(names::translate),
        }
    }

    pub fn defined_presets(&mut self) -> &mut BTreeMap<c_int, Option<bool>> {
        let untried =
            || presets::defined().unwrap_or_default().into_iter().map(|code| (code, None));
        self.presets.get_or_insert_with(|| untried().collect())
    }

    /// Whether a preset can be counted for a thread in user mode. The first call opens it to find
    /// out.
    pub fn is_available(&mut self, code: c_int) -> bool {
        let options = Options { is_multiplexed: true, ..Options::DEFAULT };
        let works = || {
            presets::find(code)
                .is_some_and(|preset| IntegerCounter::open(&[preset.name], &options).is_ok())
        };
        self.defined_presets().get_mut(&code).is_some_and(|known| *known.get_or_insert_with(works))
    }
}

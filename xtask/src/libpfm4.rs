//! libpfm4, loaded at run time so that building needs no C library.

use crate::answers::Answer;
use crate::task::Result;
use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::ptr;

pub const INSTALLED: &str = "libpfm.so.4";

/// What to try on every event, besides the event alone.
pub const MODIFIERS: &[&str] =
    &[":u", ":k:c=3:i", ":u:c=1:e", ":c=256", ":thr=5:cmpl", ":t", ":ldlat=9", ":fe_thres=7"];

const BOTH_LEVELS: c_int = 0b1001;
const MOST_PMUS: c_int = 2000;

// The leading fields of libpfm4's structures, with room for the rest. A size of 0 stands for the
// first version of each, which is no larger.
#[repr(C)]
struct PmuInfo {
    name: *const c_char,
    description: *const c_char,
    size: usize,
    pmu_type_events: [c_int; 3],
    first_event: c_int,
    rest: [c_int; 8],
}

#[repr(C)]
struct EventInfo {
    name: *const c_char,
    description_equivalent: [*const c_char; 2],
    size: usize,
    code: u64,
    pmu_type_index: [c_int; 3],
    attributes: c_int,
    rest: [c_int; 8],
}

#[repr(C)]
struct AttributeInfo {
    name: *const c_char,
    description_equivalent: [*const c_char; 2],
    size: usize,
    code: u64,
    kind: c_int,
    rest: [c_int; 15],
}

#[repr(C)]
struct Request {
    output: *mut u64,
    spelling: *mut *mut c_char,
    size: usize,
    count_index: [c_int; 6],
}

pub struct Library {
    pmu_info: unsafe extern "C" fn(c_int, *mut PmuInfo) -> c_int,
    next_event: unsafe extern "C" fn(c_int) -> c_int,
    event_info: unsafe extern "C" fn(c_int, c_int, *mut EventInfo) -> c_int,
    attribute_info: unsafe extern "C" fn(c_int, c_int, c_int, *mut AttributeInfo) -> c_int,
    encode: unsafe extern "C" fn(*const c_char, c_int, c_int, *mut Request) -> c_int,
    initialize: unsafe extern "C" fn() -> c_int,
    _handle: libloading::Library,
}

pub struct Pmu {
    pub name: String,
    first_event: c_int,
}

impl Library {
    /// Loads the library without starting it. It will encode for `only`, or else for every PMU.
    pub fn load(file: impl AsRef<OsStr>, only: Option<&str>) -> Result<Self> {
        // SAFETY: the program has one thread; libpfm4 runs no code on loading; and each field has
        // the type that pfmlib.h declares for the symbol.
        unsafe {
            match only {
                Some(pmu) => std::env::set_var("LIBPFM_FORCE_PMU", pmu),
                None => std::env::set_var("LIBPFM_ENCODE_INACTIVE", "1"),
            }
            let handle = libloading::Library::new(file)
                .map_err(|why| format!("{why}: install or build libpfm4"))?;
            Ok(Library {
                pmu_info: *handle.get(b"pfm_get_pmu_info")?,
                next_event: *handle.get(b"pfm_get_event_next")?,
                event_info: *handle.get(b"pfm_get_event_info")?,
                attribute_info: *handle.get(b"pfm_get_event_attr_info")?,
                encode: *handle.get(b"pfm_get_os_event_encoding")?,
                initialize: *handle.get(b"pfm_initialize")?,
                _handle: handle,
            })
        }
    }

    pub fn initialize(&self) -> Result {
        // SAFETY: it takes no arguments.
        let status = unsafe { (self.initialize)() };
        if status == 0 {
            Ok(())
        } else {
            Err(format!("pfm_initialize failed with {status}").into())
        }
    }

    pub fn start(file: impl AsRef<OsStr>) -> Result<Self> {
        let library = Self::load(file, None)?;
        library.initialize()?;
        Ok(library)
    }

    pub fn pmus(&self) -> impl Iterator<Item = Pmu> {
        (1..MOST_PMUS).filter_map(|number| {
            // SAFETY: zeros are valid for the structure, whose name is a C string after success.
            unsafe {
                let mut info: PmuInfo = std::mem::zeroed();
                ((self.pmu_info)(number, &mut info) == 0)
                    .then(|| Pmu { name: text(info.name), first_event: info.first_event })
            }
        })
    }

    /// Each event's name, with the names of its masks.
    pub fn events(&self, pmu: &Pmu) -> Vec<(String, Vec<String>)> {
        const UNIT_MASK: c_int = 1;
        let (mut events, mut index) = (Vec::new(), pmu.first_event);
        // SAFETY: as in `pmus`.
        unsafe {
            let mut event: EventInfo = std::mem::zeroed();
            while index != -1 && (self.event_info)(index, 0, &mut event) == 0 {
                let masks = (0..event.attributes).filter_map(|number| {
                    let mut info: AttributeInfo = std::mem::zeroed();
                    ((self.attribute_info)(index, number, 0, &mut info) == 0
                        && info.kind == UNIT_MASK)
                        .then(|| text(info.name))
                });
                events.push((text(event.name), masks.collect()));
                (index, event) = ((self.next_event)(index), std::mem::zeroed());
            }
        }
        events
    }

    /// Writes the register values to `registers` and returns how many there are, or libpfm4's error.
    pub fn encode(
        &self,
        event: &CStr,
        registers: &mut [u64; 8],
    ) -> std::result::Result<usize, c_int> {
        let mut request = Request {
            output: registers.as_mut_ptr(),
            spelling: ptr::null_mut(),
            size: 0,
            count_index: [8, 0, 0, 0, 0, 0],
        };
        // SAFETY: the request says that there is room for eight values, and there is.
        match unsafe { (self.encode)(event.as_ptr(), BOTH_LEVELS, 0, &mut request) } {
            0 => Ok(request.count_index[0] as usize),
            error => Err(error),
        }
    }

    /// What libpfm4 makes of every event, mask and pair of masks, and of each event with `modifiers`.
    pub fn answers(&self, pmu: &Pmu, modifiers: &[&str]) -> Vec<Answer> {
        let mut texts = Vec::new();
        for (event, masks) in self.events(pmu) {
            let singles = std::iter::once(event.clone())
                .chain(masks.iter().map(|mask| format!("{event}:{mask}")));
            texts.extend(singles.flat_map(|single| {
                [""].iter().chain(modifiers).map(move |modifier| format!("{single}{modifier}"))
            }));
            // The offcore events have too many masks to pair them all.
            for (position, first) in masks.iter().enumerate().filter(|_| masks.len() <= 40) {
                texts.extend(
                    masks[..position].iter().map(|second| format!("{event}:{second}:{first}")),
                );
            }
        }
        texts.into_iter().map(|text| self.answer(&pmu.name, text)).collect()
    }

    pub fn answer(&self, pmu: &str, text: String) -> Answer {
        let mut registers = [0; 8];
        let event = CString::new(format!("{pmu}::{text}")).expect("names have no NUL");
        match self.encode(&event, &mut registers) {
            Ok(count) => Answer::of_registers(pmu, text, registers[..count].to_vec()),
            Err(code) => Answer { text, outcome: Err(error_name(code).into()) },
        }
    }
}

fn error_name(code: c_int) -> &'static str {
    match code {
        -5 => "ERR_FEATCOMB",
        -6 => "ERR_UMASK",
        -8 => "ERR_ATTR",
        -9 => "ERR_ATTR_VAL",
        -10 => "ERR_ATTR_SET",
        _ => "ERR_OTHER",
    }
}

/// # Safety
///
/// `name` must point to a C string.
unsafe fn text(name: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(name) }.to_string_lossy().into()
}

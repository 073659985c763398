//! Domains, granularity, multiplexing, attaching, and the rest of `PAPI_set_opt`.

use std::ffi::{CStr, OsStr, c_int, c_ulong};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use super::sets::config;
use crate::abi::*;
use crate::boundary::{call, call_for_int};
use crate::component::{self, DOMAINS, GRANULARITIES, check_component};
use crate::failure::{Failure, Result};
use crate::options::{Defaults, Options};
use crate::pointers::{NULL, copy_text};
use crate::sets::MAX_EVENTS;
use crate::thread_state::{ThreadState, Validation};
use crate::{debug, hardware, library, process, release};

fn domain(domain: c_int) -> Result<c_int> {
    let what = "a domain must include PAPI_DOM_USER or PAPI_DOM_KERNEL";
    let is_valid = domain & !PAPI_DOM_ALL == 0 && domain & DOMAINS != 0;
    is_valid.then_some(domain).ok_or(Failure::because(PAPI_EINVAL, what))
}

fn granularity(granularity: c_int) -> Result<c_int> {
    let what = "the granularity must be PAPI_GRN_THR, PAPI_GRN_PROC or PAPI_GRN_SYS";
    GRANULARITIES
        .contains(&granularity)
        .then_some(granularity)
        .ok_or(Failure::because(PAPI_EINVAL, what))
}

fn set_default(component: c_int, edit: impl FnOnce(&mut Defaults) -> Result) -> Result {
    check_component(component)?;
    edit(&mut library::lock().session()?.defaults)
}

fn set_default_domain(new: c_int, component: c_int) -> Result {
    set_default(component, |defaults| domain(new).map(|new| defaults.domain = new))
}

fn set_default_granularity(new: c_int, component: c_int) -> Result {
    set_default(component, |defaults| granularity(new).map(|new| defaults.granularity = new))
}

fn change_options(
    state: &mut ThreadState,
    set: c_int,
    edit: impl FnOnce(&mut Options) -> Result,
) -> Result {
    state.change_set(set, Validation::Required, |config, _| edit(&mut config.options))
}

fn multiplex(state: &mut ThreadState, set: c_int) -> Result {
    change_options(state, set, |options| {
        match std::mem::replace(&mut options.is_multiplexed, true) {
            true => Err(Failure::because(PAPI_EINVAL, "the set is multiplexed already")),
            false => Ok(()),
        }
    })
}

fn attach(
    state: &mut ThreadState,
    set: c_int,
    thread: Option<c_ulong>,
    cpu: Option<u32>,
) -> Result {
    change_options(state, set, |options| {
        if options.attached.is_some() || options.cpu.is_some() {
            return Err(Failure::because(PAPI_EINVAL, "the set is attached already"));
        }
        options.attached =
            thread.map(|id| u32::try_from(id).map_err(|_| PAPI_EINVAL)).transpose()?;
        options.cpu = cpu;
        Ok(())
    })
}

fn detach(state: &mut ThreadState, set: c_int) -> Result {
    state.change_set(set, Validation::Skipped, |config, _| {
        let what = Failure::because(PAPI_EINVAL, "the set is not attached to a thread");
        config.options.attached.take().map(drop).ok_or(what)
    })
}

/// With `PAPI_VERB_ECONT` or `PAPI_VERB_ESTOP`, a failure prints its cause. Neither ends the program.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_set_debug(level: c_int) -> c_int {
    call(|_| debug::set_level(level))
}

/// The privilege levels that new sets count.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_set_domain(domain: c_int) -> c_int {
    PAPI_set_cmp_domain(domain, 0)
}

/// `PAPI_set_domain` for one component.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_set_cmp_domain(domain: c_int, component: c_int) -> c_int {
    call(|_| set_default_domain(domain, component))
}

/// Whether new sets count their thread, its process, or the CPU on which they start.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_set_granularity(granularity: c_int) -> c_int {
    PAPI_set_cmp_granularity(granularity, 0)
}

/// `PAPI_set_granularity` for one component.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_set_cmp_granularity(granularity: c_int, component: c_int) -> c_int {
    call(|_| set_default_granularity(granularity, component))
}

/// Succeeds: multiplexing needs no preparation.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_multiplex_init() -> c_int {
    PAPI_OK
}

/// Lets a set have more events than there are counters. Its values are then estimates.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_set_multiplex(set: c_int) -> c_int {
    call(|state| multiplex(state, set))
}

/// 1 if a set is multiplexed, 0 if not.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_multiplex(set: c_int) -> c_int {
    call_for_int(|_| Ok(config(set)?.options.is_multiplexed.into()))
}

/// Lets a set count the thread with this kernel id, in any process.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_attach(set: c_int, thread: c_ulong) -> c_int {
    call(|state| attach(state, set, Some(thread), None))
}

/// Lets an attached set count its own thread again.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_detach(set: c_int) -> c_int {
    call(|state| detach(state, set))
}

/// Sets an option from its member of `value`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_set_opt(option: c_int, value: Option<&mut PAPI_option_t>) -> c_int {
    // SAFETY: the C caller has filled the member that belongs to the option.
    call(|state| unsafe { set(state, option, value.ok_or(NULL)?) })
}

unsafe fn set(state: &mut ThreadState, option: c_int, value: &PAPI_option_t) -> Result {
    // SAFETY: the caller's promise.
    unsafe {
        match option {
            PAPI_DEBUG => debug::set_level(value.debug.level)
                .map(|()| debug::set_handler(value.debug.handler)),
            PAPI_DEFDOM => set_default_domain(value.defdomain.domain, value.defdomain.def_cidx),
            PAPI_DEFGRN => set_default_granularity(
                value.defgranularity.granularity,
                value.defgranularity.def_cidx,
            ),
            PAPI_DEF_ITIMER => set_default(0, |defaults| {
                defaults.timer = value.itimer;
                Ok(())
            }),
            PAPI_DEF_MPX_NS | PAPI_DEF_ITIMER_NS => set_default(0, |defaults| {
                let ns =
                    if option == PAPI_DEF_MPX_NS { value.multiplex.ns } else { value.itimer.ns };
                (ns >= 0).then(|| defaults.timer.ns = ns).ok_or(PAPI_EINVAL.into())
            }),
            PAPI_DOMAIN => change_options(state, value.domain.eventset, |options| {
                domain(value.domain.domain).map(|new| options.domain = new)
            }),
            PAPI_GRANUL => change_options(state, value.granularity.eventset, |options| {
                granularity(value.granularity.granularity).map(|new| options.granularity = new)
            }),
            PAPI_INHERIT => change_options(state, value.inherit.eventset, |options| {
                options.inherits = value.inherit.inherit != PAPI_INHERIT_NONE;
                Ok(())
            }),
            PAPI_MULTIPLEX => multiplex(state, value.multiplex.eventset),
            PAPI_ATTACH => attach(state, value.attach.eventset, Some(value.attach.tid), None),
            PAPI_CPU_ATTACH => attach(state, value.cpu.eventset, None, Some(value.cpu.cpu_num)),
            PAPI_DETACH => detach(state, value.attach.eventset),
            PAPI_USER_EVENTS_FILE if value.events_file.is_null() => Err(NULL),
            PAPI_USER_EVENTS_FILE => {
                let path = OsStr::from_bytes(CStr::from_ptr(value.events_file).to_bytes());
                library::lock().events.user().load(path.as_ref())
            }
            _ => Err(unknown(option)),
        }
    }
}

fn unknown(option: c_int) -> Failure {
    let unsupported = [PAPI_PROFIL, PAPI_DATA_ADDRESS, PAPI_INSTR_ADDRESS];
    if unsupported.contains(&option) { PAPI_ENOSUPP } else { PAPI_EINVAL }.into()
}

/// Returns an option that is one number, and puts any other in its member of `value`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_opt(option: c_int, value: Option<&mut PAPI_option_t>) -> c_int {
    PAPI_get_cmp_opt(option, value, 0)
}

/// `PAPI_get_opt` for one component.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_cmp_opt(
    option: c_int,
    value: Option<&mut PAPI_option_t>,
    component: c_int,
) -> c_int {
    call_for_int(|_| {
        check_component(component)?;
        match option {
            PAPI_LIB_VERSION => Ok(release::version()),
            PAPI_MAX_HWCTRS => component::num_counters(),
            PAPI_MAX_MPX_CTRS => Ok(MAX_EVENTS as c_int),
            PAPI_MAX_CPUS => Ok(hardware::info().ncpu),
            PAPI_CLOCKRATE => Ok(hardware::info().cpu_max_mhz),
            PAPI_DEFDOM => Ok(library::lock().session()?.defaults.domain),
            PAPI_DEFGRN => Ok(library::lock().session()?.defaults.granularity),
            // SAFETY: for an option of a set, the C caller has put the handle in its member.
            _ => unsafe { get(option, value.ok_or(NULL)?) },
        }
    })
}

/// Stores an option in `value`. For attaching and multiplexing, it also returns whether the option
/// is on.
unsafe fn get(option: c_int, value: &mut PAPI_option_t) -> Result<c_int> {
    let options = |set| config(set).map(|config| config.options);
    let timer = || library::lock().session().map(|session| session.defaults.timer);
    // SAFETY: the caller's promise.
    unsafe {
        match option {
            PAPI_DEBUG => value.debug = debug::option(),
            PAPI_DEF_ITIMER => value.itimer = timer()?,
            PAPI_DEF_ITIMER_NS => value.itimer.ns = timer()?.ns,
            PAPI_DEF_MPX_NS => value.multiplex.ns = timer()?.ns,
            PAPI_HWINFO => value.hw_info = ptr::from_ref(hardware::info()).cast_mut(),
            PAPI_COMPONENTINFO => value.cmp_info = library::lock().component_info()?,
            PAPI_EXEINFO => value.exe_info = process::executable(),
            PAPI_SHLIBINFO => value.shlib_info = library::lock().shared_libraries.refresh(),
            PAPI_PRELOAD => {
                copy_text(&mut value.preload.lib_preload_env, "LD_PRELOAD");
                copy_text(&mut value.preload.lib_dir_env, "LD_LIBRARY_PATH");
                (value.preload.lib_preload_sep, value.preload.lib_dir_sep) = (b' ' as _, b':' as _);
            }
            PAPI_DOMAIN => value.domain.domain = options(value.domain.eventset)?.domain,
            PAPI_GRANUL => {
                value.granularity.granularity = options(value.granularity.eventset)?.granularity
            }
            PAPI_INHERIT => {
                value.inherit.inherit = options(value.inherit.eventset)?.inherits.into()
            }
            PAPI_MULTIPLEX => {
                (value.multiplex.ns, value.multiplex.flags) = (timer()?.ns, PAPI_MULTIPLEX_DEFAULT);
                return Ok(options(value.multiplex.eventset)?.is_multiplexed.into());
            }
            PAPI_ATTACH | PAPI_DETACH => {
                let thread = options(value.attach.eventset)?.attached;
                value.attach.tid = thread.unwrap_or(0).into();
                return Ok((thread.is_some() == (option == PAPI_ATTACH)).into());
            }
            PAPI_CPU_ATTACH => {
                let cpu = options(value.cpu.eventset)?.cpu;
                value.cpu.cpu_num = cpu.unwrap_or(0);
                return Ok(cpu.is_some().into());
            }
            _ => return Err(unknown(option)),
        }
    }
    Ok(PAPI_OK)
}

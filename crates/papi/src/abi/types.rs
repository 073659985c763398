//! The structures that calls fill and read.

use std::ffi::{c_char, c_int, c_longlong, c_uint, c_ulong, c_void};

use super::*;

pub type PAPI_thread_id_t = c_ulong;
pub type vptr_t = *mut c_void;
pub type PAPI_user_defined_events_file_t = *mut c_char;
pub type PAPI_dev_type_attr_e = c_uint;
pub type PAPI_dev_attr_e = c_uint;
pub type PAPI_dev_type_id_e = c_uint;
pub type PAPI_debug_handler_t = Option<extern "C" fn(code: c_int) -> c_int>;
pub type PAPI_overflow_handler_t = Option<
    extern "C" fn(set: c_int, address: *mut c_void, vector: c_longlong, context: *mut c_void),
>;

/// A structure in which every field may be zero.
pub trait Plain: Sized {
    fn zeroed() -> Self;
}

macro_rules! plain {
    ($($name:ty),*) => {$(
        impl Plain for $name {
            fn zeroed() -> Self {
                // SAFETY: it holds only numbers and raw pointers.
                unsafe { std::mem::zeroed() }
            }
        }
    )*};
}
plain!(
    PAPI_address_map_t,
    PAPI_component_info_t,
    PAPI_hw_info_t,
    PAPI_event_info_t,
    hwtally_value_info_t
);

#[repr(C)]
pub struct PAPI_all_thr_spec_t {
    pub num: c_int,
    pub id: *mut PAPI_thread_id_t,
    pub data: *mut *mut c_void,
}

#[repr(C)]
pub struct PAPI_sprofil_t {
    pub pr_base: *mut c_void,
    pub pr_size: c_uint,
    pub pr_off: vptr_t,
    pub pr_scale: c_uint,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PAPI_itimer_option_t {
    pub itimer_num: c_int,
    pub itimer_sig: c_int,
    pub ns: c_int,
    pub flags: c_int,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PAPI_inherit_option_t {
    pub eventset: c_int,
    pub inherit: c_int,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PAPI_domain_option_t {
    pub def_cidx: c_int,
    pub eventset: c_int,
    pub domain: c_int,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PAPI_granularity_option_t {
    pub def_cidx: c_int,
    pub eventset: c_int,
    pub granularity: c_int,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PAPI_preload_info_t {
    pub lib_preload_env: [c_char; PAPI_MAX_STR_LEN],
    pub lib_preload_sep: c_char,
    pub lib_dir_env: [c_char; PAPI_MAX_STR_LEN],
    pub lib_dir_sep: c_char,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PAPI_debug_option_t {
    pub level: c_int,
    pub handler: PAPI_debug_handler_t,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PAPI_attach_option_t {
    pub eventset: c_int,
    pub tid: c_ulong,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PAPI_cpu_option_t {
    pub eventset: c_int,
    pub cpu_num: c_uint,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PAPI_multiplex_option_t {
    pub eventset: c_int,
    pub ns: c_int,
    pub flags: c_int,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PAPI_addr_range_option_t {
    pub eventset: c_int,
    pub start: vptr_t,
    pub end: vptr_t,
    pub start_off: c_int,
    pub end_off: c_int,
}

#[repr(C)]
pub union PAPI_option_t {
    pub preload: PAPI_preload_info_t,
    pub debug: PAPI_debug_option_t,
    pub inherit: PAPI_inherit_option_t,
    pub granularity: PAPI_granularity_option_t,
    pub defgranularity: PAPI_granularity_option_t,
    pub domain: PAPI_domain_option_t,
    pub defdomain: PAPI_domain_option_t,
    pub attach: PAPI_attach_option_t,
    pub cpu: PAPI_cpu_option_t,
    pub multiplex: PAPI_multiplex_option_t,
    pub itimer: PAPI_itimer_option_t,
    pub hw_info: *mut PAPI_hw_info_t,
    pub shlib_info: *mut PAPI_shlib_info_t,
    pub exe_info: *mut PAPI_exe_info_t,
    pub cmp_info: *mut PAPI_component_info_t,
    pub addr: PAPI_addr_range_option_t,
    pub events_file: PAPI_user_defined_events_file_t,
}

#[repr(C)]
pub struct PAPI_component_info_t {
    pub name: [c_char; PAPI_MAX_STR_LEN],
    pub short_name: [c_char; PAPI_MIN_STR_LEN],
    pub description: [c_char; PAPI_MAX_STR_LEN],
    pub version: [c_char; PAPI_MIN_STR_LEN],
    pub support_version: [c_char; PAPI_MIN_STR_LEN],
    pub kernel_version: [c_char; PAPI_MIN_STR_LEN],
    pub disabled_reason: [c_char; PAPI_HUGE_STR_LEN],
    pub disabled: c_int,
    pub initialized: c_int,
    pub CmpIdx: c_int,
    pub num_cntrs: c_int,
    pub num_mpx_cntrs: c_int,
    pub num_preset_events: c_int,
    pub num_native_events: c_int,
    pub default_domain: c_int,
    pub available_domains: c_int,
    pub default_granularity: c_int,
    pub available_granularities: c_int,
    pub hardware_intr_sig: c_int,
    pub component_type: c_int,
    pub pmu_names: [*mut c_char; PAPI_PMU_MAX],
    pub reserved: [c_int; 8],
    pub feature_bits: c_uint,
}

#[repr(C)]
pub struct PAPI_mpx_info_t {
    pub timer_sig: c_int,
    pub timer_num: c_int,
    pub timer_us: c_int,
}

#[repr(C)]
pub struct PAPI_address_map_t {
    pub name: [c_char; PAPI_HUGE_STR_LEN],
    pub text_start: vptr_t,
    pub text_end: vptr_t,
    pub data_start: vptr_t,
    pub data_end: vptr_t,
    pub bss_start: vptr_t,
    pub bss_end: vptr_t,
}

#[repr(C)]
pub struct PAPI_exe_info_t {
    pub fullname: [c_char; PAPI_HUGE_STR_LEN],
    pub address_info: PAPI_address_map_t,
}

#[repr(C)]
pub struct PAPI_shlib_info_t {
    pub map: *mut PAPI_address_map_t,
    pub count: c_int,
}

#[repr(C)]
pub struct PAPI_mh_tlb_info_t {
    pub r#type: c_int,
    pub num_entries: c_int,
    pub page_size: c_int,
    pub associativity: c_int,
}

#[repr(C)]
pub struct PAPI_mh_cache_info_t {
    pub r#type: c_int,
    pub size: c_int,
    pub line_size: c_int,
    pub num_lines: c_int,
    pub associativity: c_int,
}

#[repr(C)]
pub struct PAPI_mh_level_t {
    pub tlb: [PAPI_mh_tlb_info_t; PAPI_MH_MAX_LEVELS],
    pub cache: [PAPI_mh_cache_info_t; PAPI_MH_MAX_LEVELS],
}

#[repr(C)]
pub struct PAPI_mh_info_t {
    pub levels: c_int,
    pub level: [PAPI_mh_level_t; PAPI_MAX_MEM_HIERARCHY_LEVELS],
}

#[repr(C)]
pub struct PAPI_hw_info_t {
    pub ncpu: c_int,
    pub threads: c_int,
    pub cores: c_int,
    pub sockets: c_int,
    pub nnodes: c_int,
    pub totalcpus: c_int,
    pub vendor: c_int,
    pub vendor_string: [c_char; PAPI_MAX_STR_LEN],
    pub model: c_int,
    pub model_string: [c_char; PAPI_MAX_STR_LEN],
    pub revision: f32,
    pub cpuid_family: c_int,
    pub cpuid_model: c_int,
    pub cpuid_stepping: c_int,
    pub cpu_max_mhz: c_int,
    pub cpu_min_mhz: c_int,
    pub mem_hierarchy: PAPI_mh_info_t,
    pub virtualized: c_int,
    pub virtual_vendor_string: [c_char; PAPI_MAX_STR_LEN],
    pub virtual_vendor_version: [c_char; PAPI_MAX_STR_LEN],
    pub mhz: f32,
    pub clock_mhz: c_int,
    pub reserved: [c_int; 8],
}

#[repr(C)]
pub struct PAPI_dmem_info_t {
    pub peak: c_longlong,
    pub size: c_longlong,
    pub resident: c_longlong,
    pub high_water_mark: c_longlong,
    pub shared: c_longlong,
    pub text: c_longlong,
    pub library: c_longlong,
    pub heap: c_longlong,
    pub locked: c_longlong,
    pub stack: c_longlong,
    pub pagesize: c_longlong,
    pub pte: c_longlong,
}

#[repr(C)]
pub struct PAPI_event_info_t {
    pub event_code: c_uint,
    pub symbol: [c_char; PAPI_HUGE_STR_LEN],
    pub short_descr: [c_char; PAPI_MIN_STR_LEN],
    pub long_descr: [c_char; PAPI_HUGE_STR_LEN],
    pub component_index: c_int,
    pub units: [c_char; PAPI_MIN_STR_LEN],
    pub location: c_int,
    pub data_type: c_int,
    pub value_type: c_int,
    pub timescope: c_int,
    pub update_type: c_int,
    pub update_freq: c_int,
    pub count: c_uint,
    pub event_type: c_uint,
    pub derived: [c_char; PAPI_MIN_STR_LEN],
    pub postfix: [c_char; PAPI_2MAX_STR_LEN],
    pub code: [c_uint; PAPI_MAX_INFO_TERMS],
    pub name: [[c_char; PAPI_2MAX_STR_LEN]; PAPI_MAX_INFO_TERMS],
    pub note: [c_char; PAPI_HUGE_STR_LEN],
}

/// How one value was obtained, in the words of hwtally's JSON. A text that does not apply is empty.
#[repr(C)]
pub struct hwtally_value_info_t {
    /// `exact`, `scaled`, `modelled` or `missing`.
    pub status: [c_char; PAPI_MIN_STR_LEN],
    /// `hardware`, `kernel`, `emulated`, `clock` or `mixed`.
    pub source: [c_char; PAPI_MIN_STR_LEN],
    /// `user`, `kernel`, `all` or `mixed`.
    pub scope: [c_char; PAPI_MIN_STR_LEN],
    /// Words such as `approximate`, with commas between.
    pub caveats: [c_char; PAPI_MAX_STR_LEN],
    /// Why it is missing, and the remedy.
    pub reason: [c_char; PAPI_HUGE_STR_LEN],
    /// The fraction of the time for which it was counted.
    pub coverage: f64,
}

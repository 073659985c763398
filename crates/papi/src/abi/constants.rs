//! The numbers that calls take and return.

use std::ffi::c_int;

// The release of PAPI whose interface this is.
pub const PAPI_VERSION: c_int = 0x7000000;
pub const PAPI_VER_CURRENT: c_int = 0x7000000;

// Results.
pub const PAPI_OK: c_int = 0;
pub const PAPI_EINVAL: c_int = -1;
pub const PAPI_ENOMEM: c_int = -2;
pub const PAPI_ESYS: c_int = -3;
pub const PAPI_ECMP: c_int = -4;
pub const PAPI_ESBSTR: c_int = -4;
pub const PAPI_ECLOST: c_int = -5;
pub const PAPI_EBUG: c_int = -6;
pub const PAPI_ENOEVNT: c_int = -7;
pub const PAPI_ECNFLCT: c_int = -8;
pub const PAPI_ENOTRUN: c_int = -9;
pub const PAPI_EISRUN: c_int = -10;
pub const PAPI_ENOEVST: c_int = -11;
pub const PAPI_ENOTPRESET: c_int = -12;
pub const PAPI_ENOCNTR: c_int = -13;
pub const PAPI_EMISC: c_int = -14;
pub const PAPI_EPERM: c_int = -15;
pub const PAPI_ENOINIT: c_int = -16;
pub const PAPI_ENOCMP: c_int = -17;
pub const PAPI_ENOSUPP: c_int = -18;
pub const PAPI_ENOIMPL: c_int = -19;
pub const PAPI_EBUF: c_int = -20;
pub const PAPI_EINVAL_DOM: c_int = -21;
pub const PAPI_EATTR: c_int = -22;
pub const PAPI_ECOUNT: c_int = -23;
pub const PAPI_ECOMBO: c_int = -24;
pub const PAPI_ECMP_DISABLED: c_int = -25;
pub const PAPI_EDELAY_INIT: c_int = -26;
pub const PAPI_EMULPASS: c_int = -27;
pub const PAPI_NUM_ERRORS: c_int = 28;

// What `PAPI_is_initialized` tells.
pub const PAPI_NOT_INITED: c_int = 0;
pub const PAPI_LOW_LEVEL_INITED: c_int = 1;
pub const PAPI_HIGH_LEVEL_INITED: c_int = 2;
pub const PAPI_THREAD_LEVEL_INITED: c_int = 4;

// No event set.
pub const PAPI_NULL: c_int = -1;

// Privilege levels.
pub const PAPI_DOM_USER: c_int = 0x1;
pub const PAPI_DOM_MIN: c_int = 0x1;
pub const PAPI_DOM_KERNEL: c_int = 0x2;
pub const PAPI_DOM_OTHER: c_int = 0x4;
pub const PAPI_DOM_SUPERVISOR: c_int = 0x8;
pub const PAPI_DOM_ALL: c_int = 0xf;
pub const PAPI_DOM_MAX: c_int = 0xf;
pub const PAPI_DOM_HWSPEC: c_int = -0x7fffffff - 1;

// Pointers kept for each thread, and locks.
pub const PAPI_USR1_TLS: c_int = 0;
pub const PAPI_USR2_TLS: c_int = 1;
pub const PAPI_TLS_HIGH_LEVEL: c_int = 2;
pub const PAPI_NUM_TLS: c_int = 3;
pub const PAPI_TLS_USR1: c_int = 0;
pub const PAPI_TLS_USR2: c_int = 1;
pub const PAPI_TLS_NUM: c_int = 3;
pub const PAPI_TLS_ALL_THREADS: c_int = 16;
pub const PAPI_USR1_LOCK: c_int = 0;
pub const PAPI_USR2_LOCK: c_int = 1;
pub const PAPI_NUM_LOCK: c_int = 2;
pub const PAPI_LOCK_USR1: c_int = 0;
pub const PAPI_LOCK_USR2: c_int = 1;
pub const PAPI_LOCK_NUM: c_int = 2;

// Whose events a set counts.
pub const PAPI_GRN_THR: c_int = 0x1;
pub const PAPI_GRN_MIN: c_int = 0x1;
pub const PAPI_GRN_PROC: c_int = 0x2;
pub const PAPI_GRN_PROCG: c_int = 0x4;
pub const PAPI_GRN_SYS: c_int = 0x8;
pub const PAPI_GRN_SYS_CPU: c_int = 0x10;
pub const PAPI_GRN_MAX: c_int = 0x10;

// The bits of `PAPI_state`.
pub const PAPI_STOPPED: c_int = 0x1;
pub const PAPI_RUNNING: c_int = 0x2;
pub const PAPI_PAUSED: c_int = 0x4;
pub const PAPI_NOT_INIT: c_int = 0x8;
pub const PAPI_OVERFLOWING: c_int = 0x10;
pub const PAPI_PROFILING: c_int = 0x20;
pub const PAPI_MULTIPLEXING: c_int = 0x40;
pub const PAPI_ATTACHED: c_int = 0x80;
pub const PAPI_CPU_ATTACHED: c_int = 0x100;

// Levels of `PAPI_set_debug`.
pub const PAPI_QUIET: c_int = 0;
pub const PAPI_VERB_ECONT: c_int = 1;
pub const PAPI_VERB_ESTOP: c_int = 2;

// Flags of profiling, overflow, multiplexing and inheritance.
pub const PAPI_PROFIL_POSIX: c_int = 0x0;
pub const PAPI_PROFIL_RANDOM: c_int = 0x1;
pub const PAPI_PROFIL_WEIGHTED: c_int = 0x2;
pub const PAPI_PROFIL_COMPRESS: c_int = 0x4;
pub const PAPI_PROFIL_BUCKET_16: c_int = 0x8;
pub const PAPI_PROFIL_BUCKET_32: c_int = 0x10;
pub const PAPI_PROFIL_BUCKET_64: c_int = 0x20;
pub const PAPI_PROFIL_FORCE_SW: c_int = 0x40;
pub const PAPI_PROFIL_DATA_EAR: c_int = 0x80;
pub const PAPI_PROFIL_INST_EAR: c_int = 0x100;
pub const PAPI_PROFIL_BUCKETS: c_int = 0x38;
pub const PAPI_OVERFLOW_FORCE_SW: c_int = 0x40;
pub const PAPI_OVERFLOW_HARDWARE: c_int = 0x80;
pub const PAPI_MULTIPLEX_DEFAULT: c_int = 0;
pub const PAPI_MULTIPLEX_FORCE_SW: c_int = 1;
pub const PAPI_INHERIT_ALL: c_int = 1;
pub const PAPI_INHERIT_NONE: c_int = 0;

// Options.
pub const PAPI_DETACH: c_int = 1;
pub const PAPI_DEBUG: c_int = 2;
pub const PAPI_MULTIPLEX: c_int = 3;
pub const PAPI_DEFDOM: c_int = 4;
pub const PAPI_DOMAIN: c_int = 5;
pub const PAPI_DEFGRN: c_int = 6;
pub const PAPI_GRANUL: c_int = 7;
pub const PAPI_DEF_MPX_NS: c_int = 8;
pub const PAPI_MAX_MPX_CTRS: c_int = 11;
pub const PAPI_PROFIL: c_int = 12;
pub const PAPI_PRELOAD: c_int = 13;
pub const PAPI_CLOCKRATE: c_int = 14;
pub const PAPI_MAX_HWCTRS: c_int = 15;
pub const PAPI_HWINFO: c_int = 16;
pub const PAPI_EXEINFO: c_int = 17;
pub const PAPI_MAX_CPUS: c_int = 18;
pub const PAPI_ATTACH: c_int = 19;
pub const PAPI_SHLIBINFO: c_int = 20;
pub const PAPI_LIB_VERSION: c_int = 21;
pub const PAPI_COMPONENTINFO: c_int = 22;
pub const PAPI_DATA_ADDRESS: c_int = 23;
pub const PAPI_INSTR_ADDRESS: c_int = 24;
pub const PAPI_DEF_ITIMER: c_int = 25;
pub const PAPI_DEF_ITIMER_NS: c_int = 26;
pub const PAPI_CPU_ATTACH: c_int = 27;
pub const PAPI_INHERIT: c_int = 28;
pub const PAPI_USER_EVENTS_FILE: c_int = 29;

// Sizes.
pub const PAPI_INIT_SLOTS: c_int = 64;
pub const PAPI_MIN_STR_LEN: usize = 64;
pub const PAPI_MAX_STR_LEN: usize = 128;
pub const PAPI_2MAX_STR_LEN: usize = 256;
pub const PAPI_HUGE_STR_LEN: usize = 1024;
pub const PAPI_PMU_MAX: usize = 80;

// The parts of an event code.
pub const PAPI_PRESET_MASK: c_int = -0x7fffffff - 1;
pub const PAPI_NATIVE_MASK: c_int = 0x40000000;
pub const PAPI_UE_MASK: c_int = -0x40000000;
pub const PAPI_PRESET_AND_MASK: c_int = 0x7fffffff;
pub const PAPI_NATIVE_AND_MASK: c_int = -0x40000001;
pub const PAPI_UE_AND_MASK: c_int = 0x3fffffff;
pub const PAPI_MAX_PRESET_EVENTS: c_int = 128;
pub const PAPI_MAX_USER_EVENTS: c_int = 50;

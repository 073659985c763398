//! The part of an environment that a repeatable run keeps, and what a report records of it.
//!
//! Most variables mean nothing to a program, yet each changes its count. A *setting* is one that
//! chooses the program or its libraries, or tells a common runtime how to work.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use crate::hash::hash;

/// The names of the settings. A star at the end stands for any text.
const SETTINGS: [&str; 9] = [
    // The program, its libraries and its locale.
    "PATH HOME TMPDIR TZ TZDIR LANG LANGUAGE LC_* LOCPATH GCONV_PATH POSIXLY_CORRECT",
    "LD_* GLIBC_TUNABLES MALLOC_* MIMALLOC_* TCMALLOC_* ASAN_OPTIONS UBSAN_OPTIONS OPENSSL_*",
    "XDG_CACHE_HOME XDG_CONFIG_* XDG_DATA_* HWTALLY_* PAPI_*",
    // Threads and numerical libraries.
    "OMP_* GOMP_* KMP_* MKL_* OPENBLAS_* GOTO_NUM_THREADS BLIS_* NUMEXPR_* NUMBA_* NPY_* TBB_*",
    "RAYON_* TOKIO_* POLARS_* CUDA_* OMPI_* PMI_* PMIX_* I_MPI_* MPICH_* SLURM_PROCID GFORTRAN_*",
    // Languages, and the tools that choose their versions.
    "PYTHON* VIRTUAL_ENV CONDA_PREFIX PYENV_* NODE_* UV_THREADPOOL_SIZE PERL* LUA_* PHP* JULIA_* R_*",
    "JAVA_* JDK_* _JAVA_OPTIONS CLASSPATH DOTNET_* RUBY* GEM_* BUNDLE_* RBENV_* ASDF_* MISE_*",
    "RUST* CARGO_HOME CARGO_TARGET_DIR CARGO_BUILD_* CARGO_PROFILE_*",
    "GOROOT GOPATH GOFLAGS GOMAXPROCS GOGC GOMEMLIMIT GODEBUG CPATH LIBRARY_PATH",
];

/// What a repeatable run sets unless the user has: no random hashes, and no spinning while a
/// thread waits.
pub const DEFAULTS: [(&str, &str); 4] = [
    ("PYTHONHASHSEED", "0"),
    ("PERL_HASH_SEED", "0"),
    ("OMP_WAIT_POLICY", "passive"),
    ("OPENBLAS_THREAD_TIMEOUT", "4"),
];

/// Whether the variable with this `name` is a setting.
///
/// ```
/// use hwtally_report::environment::is_setting;
///
/// assert!(is_setting("OMP_NUM_THREADS".as_ref()) && !is_setting("OLDPWD".as_ref()));
/// ```
pub fn is_setting(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    let matches = |pattern: &str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start.as_bytes()),
        None => name == pattern.as_bytes(),
    };
    SETTINGS.iter().flat_map(|line| line.split(' ')).any(matches)
}

/// The names of `variables`, each with 16 bits of a hash of its value. That tells two values apart,
/// and is too little to find either.
pub fn digests<'a>(
    variables: impl IntoIterator<Item = (&'a OsString, &'a OsString)>,
) -> BTreeMap<String, String> {
    let digest = |(name, value): (&OsString, &OsString)| {
        let digest = hash(value.as_encoded_bytes()) >> 48;
        (name.to_string_lossy().into_owned(), format!("{digest:04x}"))
    };
    variables.into_iter().map(digest).collect()
}

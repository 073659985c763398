//! The extensions of the instruction set that this CPU has.
//!
//! Libraries choose their code by them, so they can change the counts of an unchanged program.
//! The kernel's list is no use here: it also names mitigations, which come and go with updates.

/// The architecture, and those of the named features that are present.
#[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! present {
    ($detect:ident: $($name:tt)*) => {
        [(std::env::consts::ARCH, true), $(($name, std::arch::$detect!($name))),*]
            .into_iter()
            .filter_map(|(name, is_present)| is_present.then(|| name.to_owned()))
            .collect()
    };
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
/// The architecture, and then the extensions.
pub fn cpu_features() -> Vec<String> {
    let features: Vec<_> = present!(is_x86_feature_detected:
        "sse3" "ssse3" "sse4.1" "sse4.2" "sse4a" "popcnt" "lzcnt" "movbe" "bmi1" "bmi2" "adx"
        "ermsb" "rtm" "xsavec" "aes" "pclmulqdq" "sha" "gfni" "vaes" "vpclmulqdq" "f16c" "fma"
        "avx" "avx2" "avxvnni" "avxifma" "avx512f" "avx512cd" "avx512bw" "avx512dq" "avx512vl"
        "avx512ifma" "avx512vbmi" "avx512vbmi2" "avx512vnni" "avx512bitalg" "avx512vpopcntdq"
        "avx512bf16" "avx512fp16");
    // These go without saying on x86-64.
    let basic: Vec<_> = present!(is_x86_feature_detected: "mmx" "sse" "sse2");
    if cfg!(target_arch = "x86") { [&basic, &features[1..]].concat() } else { features }
}

#[cfg(target_arch = "aarch64")]
/// The architecture, and then the extensions.
pub fn cpu_features() -> Vec<String> {
    present!(is_aarch64_feature_detected:
        "neon" "crc" "lse" "lse2" "rcpc" "rdm" "dotprod" "fp16" "fhm" "bf16" "i8mm" "aes" "sha2"
        "sha3" "sm4" "sve" "sve2" "mte" "bti" "paca")
}

#[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
/// The architecture, and then the extensions.
pub fn cpu_features() -> Vec<String> {
    vec![std::env::consts::ARCH.to_owned()]
}

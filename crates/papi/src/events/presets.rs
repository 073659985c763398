//! The codes of PAPI's presets. What each means on this machine is the library's business.

use std::ffi::c_int;

use hwtally::internal::Preset;

use crate::abi::*;

/// The library's presets start with PAPI's, in the order of their codes.
const NUMBER: usize = 108;

pub fn codes() -> impl Iterator<Item = c_int> {
    (0..NUMBER as c_int).map(|index| PAPI_PRESET_MASK | index)
}

pub fn is_preset(code: c_int) -> bool {
    code & PAPI_UE_MASK == PAPI_PRESET_MASK
}

pub fn find(code: c_int) -> Option<Preset> {
    let index = is_preset(code).then_some(code & PAPI_UE_AND_MASK)?;
    Preset::all().take(NUMBER).nth(index as usize)
}

/// The code of the preset that PAPI calls so.
pub fn code(name: &str) -> Option<c_int> {
    let is_it = |(_, preset): &(_, Preset)| preset.name.eq_ignore_ascii_case(name);
    codes().zip(Preset::all()).find(is_it).map(|(code, _)| code)
}

/// The `PAPI_PRESET_BIT_` classes of a preset, which its name gives away.
pub fn classes(name: &str) -> c_int {
    let classes: [(c_int, &[&str]); 11] = [
        (PAPI_PRESET_BIT_INS, &["_INS", "_IIS", "_OPS", "_VEC_"]),
        (PAPI_PRESET_BIT_IDL, &["_IDL"]),
        (PAPI_PRESET_BIT_BR, &["_BR", "_BTAC"]),
        (PAPI_PRESET_BIT_CND, &["_CSR", "_UCN", "_CN", "_TKN", "_NTK", "_MSP", "_PRC"]),
        (PAPI_PRESET_BIT_MEM, &["_MEM_", "_CSR", "_LD_", "_SR_", "_LST_"]),
        (PAPI_PRESET_BIT_CACH, &["_L1_", "_L2_", "_L3_", "_CA_", "_PRF_"]),
        (PAPI_PRESET_BIT_L1, &["_L1_"]),
        (PAPI_PRESET_BIT_L2, &["_L2_"]),
        (PAPI_PRESET_BIT_L3, &["_L3_"]),
        (PAPI_PRESET_BIT_TLB, &["_TLB_"]),
        (PAPI_PRESET_BIT_FP, &["_FP", "_FM", "_FAD", "_FDV", "_FSQ", "_FNV", "_SP", "_DP"]),
    ];
    let is_in = |(_, parts): &&(_, &[&str])| parts.iter().any(|part| name.contains(part));
    let bits = classes.iter().filter(is_in).map(|(bit, _)| bit).sum();
    if bits == 0 { PAPI_PRESET_BIT_MSC } else { bits }
}

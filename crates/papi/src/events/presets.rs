//! The codes of PAPI's presets. The library defines what each counts on this machine.

use std::ffi::c_int;

use hwtally::{Counter, Machine};
use hwtally_pmu::{Platform, Preset};

use crate::abi::*;
use crate::failure::Result;

/// The library's presets start with PAPI's, in the order of their codes.
const NUM_PRESETS: usize = 108;

// The presets of the rate calls. They are constants, since a lookup would be counted.
pub(crate) const TOT_INS: c_int = PAPI_PRESET_MASK | 50;
pub(crate) const FP_INS: c_int = PAPI_PRESET_MASK | 52;
pub(crate) const TOT_CYC: c_int = PAPI_PRESET_MASK | 59;
pub(crate) const FP_OPS: c_int = PAPI_PRESET_MASK | 102;
pub(crate) const SP_OPS: c_int = PAPI_PRESET_MASK | 103;
pub(crate) const DP_OPS: c_int = PAPI_PRESET_MASK | 104;
pub(crate) const VEC_SP: c_int = PAPI_PRESET_MASK | 105;
pub(crate) const VEC_DP: c_int = PAPI_PRESET_MASK | 106;
pub(crate) const REF_CYC: c_int = PAPI_PRESET_MASK | 107;

pub fn codes() -> impl Iterator<Item = c_int> {
    (0..NUM_PRESETS as c_int).map(|index| PAPI_PRESET_MASK | index)
}

pub fn is_preset(code: c_int) -> bool {
    code & PAPI_UE_MASK == PAPI_PRESET_MASK
}

/// Fails for the preset codes that PAPI reserves but gives no name.
pub fn reject_unassigned(code: c_int) -> Result {
    let unassigned = NUM_PRESETS as c_int..PAPI_MAX_PRESET_EVENTS;
    let is_unassigned = is_preset(code) && unassigned.contains(&(code & PAPI_UE_AND_MASK));
    if is_unassigned { Err(PAPI_ENOEVNT.into()) } else { Ok(()) }
}

pub fn find(code: c_int) -> Option<Preset> {
    let index = is_preset(code).then_some(code & PAPI_UE_AND_MASK)?;
    Preset::all().take(NUM_PRESETS).nth(index as usize)
}

/// The code of the preset with this name.
pub fn code(name: &str) -> Option<c_int> {
    let is_it = |(_, preset): &(_, Preset)| preset.name.eq_ignore_ascii_case(name);
    codes().zip(Preset::all()).find(is_it).map(|(code, _)| code)
}

/// The presets that are defined for this machine; all of them if its processor is unknown.
pub fn defined() -> Result<Vec<c_int>> {
    let machine = Machine::new();
    let platforms: Vec<_> = if Counter::builder().machine(&machine).chooses_engine()? {
        vec![Some(Platform::Engine)]
    } else {
        let cores = machine.cores()?;
        cores.iter().map(|core| core.is_known.then_some(Platform::Cpu(core.cpu))).collect()
    };
    let is_defined = |(_, preset): &(_, Preset)| {
        let is_on =
            |platform: &Option<_>| platform.is_none_or(|platform| preset.on(platform).is_some());
        platforms.is_empty() || platforms.iter().any(is_on)
    };
    Ok(codes().zip(Preset::all()).filter(is_defined).map(|(code, _)| code).collect())
}

/// The `PAPI_PRESET_BIT_` classes of a preset, derived from its name.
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

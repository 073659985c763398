//! LIKWID's spellings, against the codes in the vendors' manuals.

use super::*;

#[test]
fn likwids_spellings_encode() {
    for (model, text, register) in [
        ("skylake", "MEM_LOAD_RETIRED_L1_HIT", 0x4301d1),
        ("skylake", "mem_load_retired_l1_hit:k", 0x4201d1),
        ("skylake", "L2_RQSTS_MISS:PMC1", 0x413f24),
        ("skylake", "L2_RQSTS_MISS:PMC1:KERNEL", 0x433f24),
        ("skylake", "UOPS_ISSUED_ANY:PMC3:EDGEDETECT:INVERT:THRESHOLD=0x2", 0x2c5010e),
        ("skylake", "FP_ARITH_INST_RETIRED_128B_PACKED_DOUBLE", 0x4304c7),
        ("skylake", "DTLB_LOAD_MISSES_CAUSES_A_WALK", 0x430108),
        ("skylake", "UOPS_EXECUTED_CYCLES_GE_5_UOPS_EXEC", 0x54301b1),
        ("skylake", "ARITH_DIVIDER_COUNT", 0x1470114),
        ("skylake", "CYCLE_ACTIVITY_CYCLES_LDM_PENDING", 0x104310a3),
        ("haswell", "CYCLE_ACTIVITY_CYCLES_LDM_PENDING", 0x24302a3),
        ("amdzen3", "DATA_CACHE_REFILLS_LOCAL_DRAM", 0x430843),
        ("amdzen4", "ANY_DATA_CACHE_FILLS_REMOTE_DRAM:PMC2", 0x414044),
        ("amdzen3", "RETIRED_SSE_AVX_FLOPS_ALL:PMC0", 0x410f03),
        ("amdzen3", "RETIRED_INSTRUCTIONS:PMC0", 0x4100c0),
        ("amdzen3", "CPU_CLOCKS_UNHALTED", 0x430076),
        ("amdzen3", "RETIRED_BRANCH_INSTR", 0x4300c2),
        ("amdzen3", "RETIRED_MISP_BRANCH_INSTR", 0x4300c3),
    ] {
        assert_eq!(cpu(model).encode(text).unwrap().registers()[0].1, register, "{text}");
    }
    let perf = |text| cpu("skylake").encode(text).unwrap().perf();
    assert_eq!(perf("INSTR_RETIRED_ANY:FIXC0"), perf("INST_RETIRED.ANY:u"));
    assert_eq!(perf("CPU_CLK_UNHALTED_CORE"), perf("CPU_CLK_UNHALTED.THREAD"));
    assert_eq!(perf("CPU_CLK_UNHALTED_REF"), perf("CPU_CLK_UNHALTED.REF_TSC"));
    let offcore = perf("OFFCORE_RESPONSE_1_OPTIONS:PMC0:MATCH0=0x81:MATCH1=0x1").unwrap();
    assert_eq!((offcore.config, offcore.config1), (0x1b7, 0x10081));
}

#[test]
fn a_mask_that_the_vendor_does_not_list_comes_with_a_warning() {
    let event = |model| cpu(model).encode("L2_TRANS_ALL_REQUESTS").unwrap();
    assert_eq!(event("skylake").perf(), event("haswell").perf());
    assert!(event("skylake").warning().is_some() && event("haswell").warning().is_none());
}

#[test]
fn what_is_not_in_the_catalogue_is_still_refused() {
    for text in [
        "L2_RQSTS_NONE",
        "L2_RQSTS_MISS:PMC0:MATCH0=1",
        "L2_RQSTS_MISS:MBOX0C0",
        "_",
        ":PMC0",
        "OFFCORE_RESPONSE_0_OPTIONS",
        "CPU_CLOCK_UNHALTED_INV",
        "IDQ_DSB_CYCLES_X_UOPS",
    ] {
        assert!(cpu("skylake").encode(text).is_err(), "{text}");
    }
}

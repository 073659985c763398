//! Known answers for each register family, and refusals.

use crate::*;
use ErrorKind::*;

#[test]
fn known_answers() {
    let cases: &[(&str, &str, &[u64])] = &[
        ("p5", "DATA_READ_MISS:u", &[0x83]),
        ("p5", "PIPELINE_AGI_STALLS:k:clk:pc", &[0x35f]),
        ("p5mmx", "TAKEN_BRANCHES", &[0xf2_0000]),
        ("pentium3", "INST_RETIRED:u", &[0x41_00c0]),
        ("pentium3", "192:pc:int", &[0x5b_00c0]),
        ("pentium3", "l2_ld:e:i", &[0x43_0529]),
        ("pentium3", "l2_ld:e=1:inv", &[0xc7_0f29]),
        ("pentium3", "INST_RETIRED:u=0", &[0x42_00c0]),
        ("pentium-m", "L2_LD:ONLY_HW_PREFETCH:M", &[0x43_1829]),
        ("k7", "DATA_CACHE_WRITEBACKS:E:i", &[0xc3_0444]),
        ("k7", "data_cache_writebacks.e", &[0x43_0444]),
        ("netburst", "BR_INS:t0_usr", &[0x0c00_1e04, 0x3_b000]),
        ("netburst", "0x06:escr=CRU_ESCR2:0xf:t0_usr", &[0x0c00_1e04, 0x3_b000]),
        ("netburst", "replay_event:DTLB_ST_MISS", &[0x1200_020f, 0x3_b000, 0x100_0004, 2]),
        ("netburst", "x87_FP_uop:tag=3:thr=2", &[0x0900_007f, 0x27_3000]),
        ("itanium2", "BACK_END_BUBBLE.FE:thr=3:ism=2", &[0x231_0009]),
        ("core2", "L2_LD:BOTH_CORES:PREFETCH:M_STATE:E_STATE", &[0x43_dc29]),
        ("skylake", "L2_RQSTS:MISS:u:c=2:i:e", &[0x2c5_3f24]),
        ("skylake", "L2_RQSTS:0x27:t:intx", &[0x1_0063_2724]),
        ("skylake", "OFFCORE_RESPONSE:offcore_rsp=0x10001", &[0x43_01b7, 0x10001]),
        ("skylake", "CPU_CLK_UNHALTED.REF_TSC:u", &[0x200]),
        ("lunarlake", "cpu_core::0x24:umask=0x1ff:eq", &[0x110_0043_ff24]),
        ("amdzen4", "0x120:umask=1:g", &[0x101_0043_0120]),
        ("neoverse-n1", "INST_RETIRED:u", &[0x8000_0008]),
        ("neoverse-n1", "INST_RETIRED:k:hv", &[0x4800_0008]),
    ];
    for (model, text, expected) in cases {
        assert_eq!(values(&event(model, text)), *expected, "{text}");
    }
}

#[test]
fn linux_is_asked_in_the_form_that_it_accepts() {
    let cases = [
        ("skylake", "INST_RETIRED.ANY", 0xc0, 0),
        ("nehalemep", "CPU_CLK_UNHALTED.THREAD", 0x3c, 0),
        ("nehalemep", "CPU_CLK_UNHALTED.REF", 0x300, 0),
        ("skylake", "CPU_CLK_UNHALTED.THREAD_ANY", 0x20_003c, 0),
        ("icelake", "INST_RETIRED.PREC_DIST", 0x100, 0),
        ("icelake", "TOPDOWN.SLOTS", 0x400, 0),
        ("clearwaterforest", "TOPDOWN_RETIRING.ALL", 0x2c2, 0),
        ("skylake", "FRONTEND_RETIRED.DSB_MISS", 0x1c6, 0x11),
        ("amdzen4", "0x1c0:h", 0x1_0000_00c0, 0),
        ("netburst", "replay_event:L2_LD_MISS", 0x4a00_020f_0003_b002, 0),
        ("neoverse-n3", "STALL_SLOT:th=2:tc=5", 0x3f, 2 << 5 | 5 << 2),
    ];
    for (model, text, config, config1) in cases {
        let perf = event(model, text).perf().unwrap();
        assert_eq!((perf.kind, perf.config, perf.config1), (4, config, config1), "{text}");
    }
    assert!(event("amdzen4", "ex_ret_instr:h").perf().unwrap().exclude_guest);
    for (model, text) in
        [("p5", "FLOPS"), ("itanium2", "CPU_CYCLES"), ("netburst", "x87_SIMD_moves_uop")]
    {
        assert_eq!(event(model, text).perf(), None);
    }
}

#[test]
fn a_number_is_held_to_the_rules_of_its_event() {
    for (model, text, counters) in [
        ("pentium3", "0x12", "1"),
        ("skylake", "r1c0", "1"),
        ("skylake", "0:3", "fixed 2"),
        ("amdzen3", "3:0xff", "0, 2, 4"),
    ] {
        assert_eq!(event(model, text).counters().to_string(), counters, "{text}");
    }
}

#[test]
fn bad_input_is_named_and_never_truncated() {
    let cases = [
        ("pentium3", "INST_RETIRED:c=256", BadValue, "256 is too wide for c"),
        ("pentium3", "INST_RETIRED:c=99999999999999999999999", BadValue, "too wide"),
        ("pentium3", "INST_RETIRED:c=-1", BadValue, "needs a number"),
        ("pentium3", "INST_RETIRED:c", BadValue, "needs a number"),
        ("pentium3", "0x1c0", BadValue, "too wide for the event code"),
        ("pentium3", "L2_LD:umask=0x100", BadValue, "too wide"),
        ("pentium3", "r1000000c0", BadValue, "reserved bits"),
        ("p5", "0x40", BadValue, "at most 63"),
        ("p5", "FLOPS:umask=1", BadValue, "no such field"),
        ("skylake", "0x24:umask=0x100", BadValue, "has 8 bits"),
        ("nehalemep", "0xb7:1:offcore_rsp=0x10000", BadValue, "reserved"),
        ("skylake", "MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=65536", BadValue, "too wide"),
        ("itanium2", "CPU_CYCLES:thr=8", BadValue, "at most 7"),
        ("pentium3", "BUS_TRAN_ANY:SELF:ANY", BadMask, "do not combine"),
        ("pentium3", "L2_LD:M:umask=1", BadMask, "both by name and by number"),
        ("netburst", "replay_event:L1_LD_MISS:L2_LD_MISS", BadMask, "do not combine"),
        ("skylake", "L2_RQSTS:MISS:RFO_HIT", BadMask, "do not combine"),
        ("skylake", "L2_RQSTS.MIS", BadMask, "did you mean MISS?"),
        ("skylake", "MEM_LOAD_RETIRED:u", BadMask, "L1_HIT"),
        ("skylake", "INST_RETIRED.ANY:zz", BadModifier, "`zz`"),
        ("skylake", "INST_RETIRED.ANY:", BadModifier, "unknown"),
        ("skylake", "UOPS_ISSUED.STALL_CYCLES:c=2", BadModifier, "already sets"),
        ("skylake", "INST_RETIRED.ANY:c=1:c=2", BadModifier, "contradicts"),
        ("skylake", "INST_RETIRED.ANY:u=0:k=0", BadModifier, "no privilege level"),
        ("skylake", "CPU_CLK_UNHALTED.REF_TSC:e", BadModifier, "fixed counter"),
        ("skylake", "L2_RQSTS.MISS:ldlat=3", BadModifier, "does not use"),
        ("core2", "INST_RETIRED:t", BadModifier, "`t`"),
        ("pentium3", "MUL:counter=0", BadModifier, "only use counter 1"),
        ("pentium3", "INST_RETIRD", UnknownEvent, "did you mean INST_RETIRED?"),
        ("pentium3", "", UnknownEvent, "unknown event"),
        ("ppro", "EMON_KNI_PREF_MISS", OtherCpu, "pentium3"),
        ("pentium3", "skl::INST_RETIRED", OtherCpu, "an event of skylake"),
        ("pentium3", "nope::INST_RETIRED", UnknownCpu, "`nope::`"),
        ("netburst", "0x06", Ambiguous, "ESCR"),
        (
            "alderlake",
            "INST_RETIRED.ANY",
            Ambiguous,
            "cpu_core::INST_RETIRED.ANY and alderlake/cpu_atom::",
        ),
    ];
    for (model, text, kind, words) in cases {
        assert_refused(cpu(model).encode(text), kind, words);
    }
}

#[test]
fn no_text_causes_a_panic() {
    let pieces = [
        "L2_LD",
        "INST_RETIRED",
        "replay_event",
        "OFFCORE_RESPONSE",
        ":",
        ":",
        "::",
        ".",
        "=",
        ",",
        "é",
        "0x",
        "r",
        "1",
        "b7",
        "ffffffffffffffff",
        "u",
        "e",
        "c",
        "umask",
        "counter",
        "escr",
        "offcore_rsp",
        "pic0=",
        "sys",
        "skl",
        "M",
        &"A".repeat(158),
    ];
    let cpus = ["p5", "pentium-m", "k7", "netburst", "itanium2", "core2", "amdzen1", "cortex-a53"]
        .map(cpu);
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..600 {
        let text: String =
            (0..random.usize(1..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        accepted += usize::from(cpus[random.usize(..cpus.len())].encode_all(&text).is_ok());
    }
    assert!(accepted > 3);
}

#[test]
fn a_hybrid_gives_one_event_for_each_core_type_that_has_it() {
    let core_types = |text| -> Vec<_> {
        cpu("alderlake")
            .encode_all(text)
            .unwrap()
            .iter()
            .map(|event| event.cpu().core_type().unwrap())
            .collect()
    };
    assert_eq!(core_types("inst_retired.any"), ["cpu_core", "cpu_atom"]);
    assert_eq!(core_types("TOPDOWN.SLOTS"), ["cpu_core"]);
    assert_eq!(core_types("adl_grt::inst_retired.any"), ["cpu_atom"]);
    assert_refused(cpu("alderlake").encode_all("inst_retired.any:c=999"), BadValue, "too wide");
}

#[test]
fn libcpc_specifications_set_both_counters() {
    let encode = |model, text| -> Vec<_> {
        let events = cpu(model).encode_all(text).unwrap();
        events.iter().map(|event| (values(event)[0], event.counters().to_string())).collect()
    };
    let pair = |first, second| [(first, "0".to_owned()), (second, "1".to_owned())];
    assert_eq!(
        encode("pentium3", "pic0=inst_retired,pic1=l2_ld,umask1=0xf,sys"),
        pair(0x43_00c0, 0x43_0f29)
    );
    assert_eq!(
        encode("pentium3", "sys1,nouser1,pic1=0x12,cmask0=2,inv0,PIC0=flops,pc"),
        pair(0x2c9_00c1, 0x4a_0012)
    );
    assert_eq!(encode("p5", "pic0=data_read,pic1=flops,noedge1"), pair(0x80, 0x1a2_0000));
    let refusals = [
        ("pic0=mul", BadModifier, "only use counter 1"),
        ("pic0=flops,pic0=flops", BadModifier, "second event"),
        ("pic0=flops,pic2=mul", BadModifier, "unknown key"),
        ("pic0=flops,nouser", BadModifier, "no privilege level"),
        ("pic0=l2_ld,umask0=0x100", BadValue, "too wide"),
    ];
    for (text, kind, words) in refusals {
        assert_refused(cpu("pentium3").encode_all(text), kind, words);
    }
}

#[test]
fn itanium_2_events_set_the_registers_that_libpfm_does() {
    for line in table(include_str!("../data/itanium2-events.tsv")) {
        let expected: Vec<_> =
            line[1].split(',').map(|pmc| hex(pmc.split_once('=').unwrap().1)).collect();
        assert_eq!(
            values(&event("itanium2", &format!("{}:u:oi", line[0]))),
            expected,
            "{}",
            line[0]
        );
    }
}

/// The values are intel/perfmon's. Linux's copy of the lists lacks them.
#[test]
fn a_second_unit_mask_survives_where_the_first_is_zero() {
    let cases: [(&str, &str, u64); 12] = [
        ("arrowlake lunarlake", "cpu_core::BR_INST_RETIRED.COND_TAKEN_FWD", 0x100_0000_00c4),
        ("arrowlake lunarlake", "cpu_core::BR_MISP_RETIRED.COND_TAKEN_FWD", 0x100_0000_00c5),
        (
            "arrowlake lunarlake pantherlake",
            "cpu_core::MEM_LOAD_RETIRED.L1_HIT_L1",
            0x100_0000_00d1,
        ),
        (
            "lunarlake pantherlake",
            "cpu_core::MEM_LOAD_L3_MISS_RETIRED.MEMSIDE_CACHE",
            0x100_0000_00d3,
        ),
        ("lunarlake pantherlake", "cpu_core::MEM_STORE_RETIRED.MEMSIDE_CACHE", 0x400_0000_0044),
        ("pantherlake novalake", "cpu_core::BR_INST_RETIRED.FAR_BRANCH", 0x100_0000_00c4),
        ("pantherlake", "cpu_core::BR_MISP_RETIRED.ALL_BRANCHES_COST", 0x8000_0000_00c5),
        ("pantherlake", "cpu_core::BR_MISP_RETIRED.ALL_BRANCHES_TPEBS", 0x8000_0000_00c5),
        ("novalake", "cpu_core::BR_MISP_RETIRED.ALL_BRANCHES_TPEBS", 0x8000_0000_00c5),
        ("novalake", "cpu_core::MEM_LOAD_RETIRED.L2_MISS", 0x8000_0000_00d1),
        ("pantherlake novalake", "cpu_atom::UOPS_RETIRED.X87", 0x100_0000_00c2),
        ("clearwaterforest", "UOPS_RETIRED.X87", 0x100_0000_00c2),
    ];
    for (models, name, config) in cases {
        for model in models.split(' ') {
            assert_eq!(event(model, name).perf().unwrap().config, config, "{model} {name}");
        }
    }
}

#[test]
fn intels_own_spelling_of_an_offcore_event_is_taken() {
    let text = "OFFCORE_RESPONSE:request=DEMAND_DATA_RD:response=SUPPLIER_NONE.SNOOP_NONE:u";
    assert_eq!(values(&event("cascadelakex", text)), [0x41_01b7, 0x8002_0001]);
}

#[test]
fn an_event_that_only_libpfm4_has_warns_unless_it_is_a_sum_of_the_vendors() {
    let warning = |model, text| event(model, text).warning();
    assert!(warning("skylake", "UOPS_RETIRED:ALL").unwrap().contains("libpfm4"));
    assert_eq!(warning("skylake", "UOPS_RETIRED:umask=2"), None);
    assert_eq!(warning("amdzen3", "RETIRED_SSE_AVX_FLOPS:ANY"), None);
    let parts = cpu("skylake").encode("OFFCORE_RESPONSE_0:DMND_RFO:SNP_HITM");
    assert_refused(parts, ErrorKind::BadMask, "offcore_rsp");
}

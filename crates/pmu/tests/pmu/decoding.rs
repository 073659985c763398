//! Decoding undoes encoding.

use crate::*;
use hwtally_pmu::Family;

fn modifiers(family: Family) -> &'static [&'static str] {
    match family {
        Family::P5 => &["u", "k", "clk", "pc"],
        Family::NetBurst => &[
            "u",
            "t1_os",
            "thr=9",
            "cmpl",
            "e=1",
            "tag=5",
            "active_thread=1",
            "force_ovf",
            "cascade",
            "compare=0",
        ],
        Family::Itanium2 => &["u", "k", "plm=6", "thr=7", "ev", "oi", "pm", "ism=1"],
        Family::Arm => &["u", "k", "hv", "mt", "nsu", "th=77", "tc=3"],
        _ => &["u", "k", "c=7", "edge", "inv", "pc", "int", "t=1", "intx", "eq", "g", "umask=0x5a"],
    }
}

#[test]
fn decoding_finds_the_name_or_a_spelling_with_the_same_registers() {
    let mut random = fastrand::Rng::with_seed(2);
    for core in cores() {
        let entries: Vec<_> = core.events().collect();
        // Every event of the older families, and a sample of the others.
        let share = if matches!(core.family(), Family::Intel | Family::Amd | Family::Arm) {
            entries.len() / 12 + 1
        } else {
            1
        };
        for entry in entries.iter().skip(random.usize(..share)).step_by(share) {
            let plain = core.encode(entry.name()).unwrap();
            if plain.registers()[0].0 == "FIXED_CTR_CTRL" || plain.obstacle().is_some() {
                continue;
            }
            let names: Vec<_> =
                core.decode(&values(&plain)).unwrap().iter().map(Event::name).collect();
            assert!(names.contains(&Some(entry.name())), "{core} {}: {names:?}", entry.name());

            let chosen = modifiers(core.family()).iter().filter(|_| random.u8(..4) == 0);
            let text =
                chosen.fold(entry.name().to_owned(), |text, modifier| format!("{text}:{modifier}"));
            let Ok(modified) = core.encode(&text) else { continue };
            for decoded in
                core.decode(&values(&modified)).unwrap_or_else(|error| panic!("{text}: {error}"))
            {
                assert_eq!(
                    values(&core.encode(decoded.text()).unwrap()),
                    values(&modified),
                    "{core} {text}"
                );
            }
        }
    }
}

#[test]
fn known_answers() {
    let cases: &[(&str, &[u64], &str)] = &[
        ("p5", &[0x96_0083], "DATA_READ_MISS:u:counter=0 INSTRUCTIONS_EXECUTED:u:counter=1"),
        (
            "p5mmx",
            &[0xf2_00f2],
            "FLOATING_POINT_STALLS_DURATION:counter=0 TAKEN_BRANCHES:counter=1",
        ),
        ("pentium3", &[0x41_00c0], "INST_RETIRED:u"),
        ("pentium3", &[0x47_0829], "L2_LD.M:e=1"),
        ("pentium3", &[0x43_01ff], "0xff:umask=0x1"),
        ("core2", &[0x43_dc29], "L2_LD:BOTH_CORES:PREFETCH:E_STATE:M_STATE"),
        ("skylake", &[0x3f24], "L2_RQSTS.MISS"),
        ("skylake", &[0x300], "CPU_CLK_UNHALTED.REF_TSC"),
        ("skylake", &[0x43_01bb, 0x1_0001], "OFFCORE_RESPONSE.DEMAND_DATA_RD.ANY_RESPONSE"),
        ("skylake", &[0x43_01b7, 0x1_0003], "OFFCORE_RESPONSE:offcore_rsp=0x10003"),
        ("netburst", &[0x0c00_1404, 0x3_b000], "branch_retired:MMNM:MMTM:t0_usr"),
        ("netburst", &[0x5200_1400_0000_0000], "branch_retired:MMNM:MMTM"),
        ("netburst", &[0x0200_040f, 0x3_9000], "page_walk_type.ITMISS uops_retired.BOGUS"),
        ("netburst", &[0x1200_040f, 0x3_b000, 0x100_0001, 1], "replay_event:BOGUS:L1_LD_MISS"),
        ("itanium2", &[0xc808, 0x2_0008], "DATA_EAR_CACHE_LAT16:u"),
        ("neoverse-n1", &[0x8000_0011], "CPU_CYCLES:u"),
    ];
    for (model, values, expected) in cases {
        let events = cpu(model).decode(values).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(events.iter().map(Event::text).collect::<Vec<_>>().join(" "), *expected);
    }
}

#[test]
fn values_that_no_event_has_are_refused() {
    let cases: &[(&str, &[u64], &str)] = &[
        ("pentium3", &[0x61_00c0], "reserved bits (0x200000)"),
        ("p5", &[0x400_0000], "reserved bits (0x4000000)"),
        ("pentium3", &[1, 2], "not what the registers"),
        ("pentium3", &[], "not what the registers"),
        ("skylake", &[0x3f24, 5], "selects no event"),
        ("netburst", &[1 << 32, 0], "not what the registers"),
    ];
    for (model, values, words) in cases {
        assert_refused(cpu(model).decode(values), ErrorKind::BadValue, words);
    }
}

#[test]
fn any_value_is_refused_or_encodes_to_itself() {
    let mut random = fastrand::Rng::with_seed(3);
    for model in ["pentium-m", "k7", "core2", "bonnell", "nehalemep", "amdzen4"] {
        for _ in 0..100 {
            let value = u64::from(random.u32(..) & random.u32(..) & !(1 << 21) | 0x41_0000);
            let Ok(events) = cpu(model).decode(&[value]) else { continue };
            let config = |event: &Event| event.perf().unwrap().config;
            assert!(
                events.iter().all(|event| config(event) == value & !0x53_0000),
                "{model} {value:#x}"
            );
        }
    }
}

//! Processors, their identities, and the names in their catalogues.

use crate::*;
use hwtally_pmu::{CpuId, Family, Planner};

#[test]
fn processors_are_identified() {
    const MMX: u32 = 1 << 23;
    let (intel, amd) =
        (|eax| CpuId::x86("GenuineIntel", eax, 0), |eax| CpuId::x86("AuthenticAMD", eax, MMX));
    let cases = [
        (intel(0x52c), "p5"),
        (CpuId::x86("GenuineIntel", 0x543, MMX), "p5mmx"),
        (intel(0x619), "ppro"),
        (CpuId::x86("GenuineIntel", 0x652, MMX), "pentium2"),
        (intel(0x6b1), "pentium3"),
        (intel(0x6d8), "pentium-m"),
        (intel(0xf29), "netburst"),
        (intel(0xf65), "prescott"),
        (intel(0x6fb), "core2"),
        (intel(0x1067a), "core2"),
        (intel(0x106c2), "bonnell"),
        (intel(0x50654), "skylakex"),
        (intel(0x50657), "cascadelakex"),
        (intel(0x90672), "alderlake"),
        (intel(0x300f10), "novalake"),
        (amd(0x681), "k7"),
        (amd(0x800f12), "amdzen1"),
        (amd(0x830f10), "amdzen2"),
        (amd(0xa00f11), "amdzen3"),
        (amd(0xa10f11), "amdzen4"),
        (amd(0xb00f21), "amdzen5"),
        (amd(0xb50f00), "amdzen6"),
        (CpuId::arm(0x414f_d0c1), "neoverse-n1"),
        (CpuId::arm(0x410f_d4f0), "neoverse-n2-v2"),
        (CpuId::ia64(0x1f01_0504), "itanium2"),
    ];
    for (id, name) in cases {
        assert_eq!(Cpu::identify(&id).map(Cpu::name), Some(name), "{id}");
    }
    // Core Solo is family 6 but no P6, and Montecito has other events than Itanium 2.
    let unknown = [
        (intel(0x6e8), Some("intel-architectural")),
        (intel(0xf06f0), Some("intel-architectural")),
        (CpuId::arm(0x610f_0220), Some("arm-architectural")),
        (intel(0x480), None),
        (amd(0xf48), None),
        (CpuId::ia64(0x2000_0504), None),
    ];
    for (id, fallback) in unknown {
        assert_eq!(
            (Cpu::identify(&id), Cpu::architectural(&id).map(Cpu::name)),
            (None, fallback),
            "{id}"
        );
    }
}

#[test]
fn processors_have_other_names() {
    assert_eq!(cpu("SPR").name(), "sapphirerapids");
    assert_eq!(cpu("adl_grt").name(), "alderlake/cpu_atom");
    assert_eq!(event("emeraldrapids", "spr::L2_RQSTS:MISS").code(), 0x24);
    assert_refused(Cpu::named("skylak"), ErrorKind::UnknownCpu, "did you mean skylake?");
    for line in table(include_str!("../../data/other-names.tsv")) {
        assert_eq!(cpu(line[0]).name(), line[0]);
    }
}

#[test]
fn every_name_encodes_in_either_case_and_fits_a_counter() {
    let mut total = 0;
    for core in cores() {
        for entry in core.events().chain(core.aliases()) {
            let event = core.encode(&entry.name().to_lowercase().replace('.', ":"));
            let event = event
                .and_then(|_| core.encode(entry.name()))
                .unwrap_or_else(|error| panic!("{error}"));
            assert!(event.counters().iter().all(|counter| core.counters().contains(counter)));
            assert!(
                event.obstacle().is_some() || Planner::new(&[event]).single_pass().is_ok(),
                "{}",
                entry.name()
            );
            total += 1;
        }
    }
    assert!(total > 30_000, "{total}");
}

#[test]
fn the_older_families_and_the_architectural_events_are_all_described() {
    let older =
        Cpu::all().filter(|cpu| !matches!(cpu.family(), Family::Intel | Family::Amd | Family::Arm));
    for cpu in
        older.chain(["bonnell", "core2", "intel-architectural", "arm-architectural"].map(cpu))
    {
        let undescribed: Vec<_> = cpu
            .events()
            .filter(|entry| entry.description().is_none())
            .map(|entry| entry.name())
            .collect();
        assert_eq!(undescribed, [""; 0], "{cpu}");
    }
    assert!(event("skylake", "LONGEST_LAT_CACHE.MISS").description().is_some());
    assert!(event("neoverse-v1", "L1D_CACHE").description().is_some());
}

#[test]
fn every_alias_gives_the_code_and_mask_that_its_library_does() {
    let mut total = 0;
    for line in table(include_str!("../data/aliases.tsv")) {
        let [namespace, name, family, code, umask] = line[..] else { panic!("{line:?}") };
        let models: &[_] = match family {
            "p5" => &["p5mmx", "p5"],
            "p6" => &["pentium3", "pentium2", "pentium-m"],
            "atom" | "atom-core2-only" => &["bonnell"],
            _ => &[family],
        };
        for text in [name.to_owned(), format!("{namespace}::{name}")] {
            if code == "-" {
                assert_refused(cpu(family).encode(&text), ErrorKind::OtherCpu, "first Itanium");
                continue;
            }
            let event = models
                .iter()
                .find_map(|model| cpu(model).encode(&text).ok())
                .unwrap_or_else(|| panic!("{text}"));
            assert_eq!(u64::from(event.code()), hex(code), "{text}");
            assert!(umask == "-" || u64::from(event.umask()) == hex(umask), "{text}");
            assert_eq!(event.obstacle().is_some(), family == "atom-core2-only", "{text}");
        }
        total += 1;
    }
    assert_eq!(total, 1167);
}

#[test]
fn core_2_events_are_known_on_bonnell_but_count_only_on_core_2() {
    let lacking: Vec<_> = cpu("bonnell")
        .events()
        .filter(|entry| event("bonnell", entry.name()).obstacle().is_some())
        .collect();
    assert_eq!(lacking.len(), 108);
    for entry in lacking {
        let there = [event("bonnell", entry.name())];
        assert!(there[0].warning().unwrap().contains("Core 2"));
        assert_refused(Planner::new(&there).plan(), ErrorKind::OtherCpu, "Core 2");
        assert!(Planner::new(&[event("core2", entry.name())]).plan().is_ok());
    }
    // The rules that PAPI gives for MUL and DIV are Core 2's.
    assert!(Planner::new(&events("bonnell", "MUL.S DIV.S")).conflict().is_none());
    assert!(Planner::new(&events("core2", "MUL DIV")).conflict().is_some());
}

#[test]
fn the_faults_of_older_libraries_are_not_repeated() {
    assert_refused(cpu("pentium3").encode("mmx_instr_exec"), ErrorKind::OtherCpu, "pentium2");
    assert_refused(cpu("p5").encode("rsb_overflow"), ErrorKind::OtherCpu, "p5mmx");
    assert_refused(
        cpu("pentium3").encode("monetdb::inst_decoder"),
        ErrorKind::UnknownEvent,
        "monetdb has no",
    );
    assert_eq!(event("ppro", "libcpc::flops").code(), 0xc1);
    for (model, name) in [("p5mmx", "rsb_overflow"), ("p5", "segment_descriptor_cache_hits")] {
        assert!(event(model, name).warning().unwrap().contains("reserved"));
    }
    for (model, name) in [("p5", "data_read_hits"), ("pentium3", "L2_data_misses")] {
        assert!(event(model, name).warning().unwrap().contains("resembles"));
    }
    assert_eq!(
        (event("netburst", "BR_INS").umask(), event("netburst", "BR_MIS").umask()),
        (0xf, 0xa)
    );
    let spellings =
        events("itanium2", "ENCBR_MISPRED_DETAIL.ALL2_ALL_PRED ENCBR_MISPRED_DETAIL.ALL2.ALL_PRED");
    assert_eq!(values(&spellings[0]), values(&spellings[1]));
    assert_eq!(event("bonnell", "L1D_CACHE.ST").code(), 0x40);
    assert_eq!(
        values(&event("bonnell", "PAGE_WALKS.WALKS"))[0]
            ^ values(&event("bonnell", "PAGE_WALKS.CYCLES"))[0],
        1 << 18
    );
}

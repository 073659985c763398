//! Vendors' metrics and uncore events.

use hwtally_pmu::{CpuId, Extras, UncoreEvent, VendorMetric};

use super::native::{ALDER_LAKE, SKYLAKE, boot_intel, opened};
use super::*;
use crate::sys::script::boot;
use crate::{Builder, Caveat, ErrorKind, Machine, Target};

/// A machine with two caching agents, whose fields are those of Sapphire Rapids.
fn server(metrics: &[(&str, &str, f64)]) -> Builder {
    boot(|k| {
        let files = [
            ("cpumask", "0"),
            ("format/event", "config:0-7"),
            ("format/umask", "config:8-15,32-63"),
            ("format/filter_tid", "config1:0-9"),
        ];
        k.pmu("uncore_cha_0", 20, &files);
        k.pmu("uncore_cha_1", 21, &files);
    });
    let event = |name: &str, pmu: &str, terms: &str| UncoreEvent {
        name: name.into(),
        description: String::new(),
        pmu: pmu.into(),
        terms: Ok(terms.into()),
        scale: 1.0,
        unit: None,
    };
    let uncore = vec![
        event("UNC_CHA.MISS", "uncore_cha", "event=0x35,umask=0xc817fe01"),
        event("UNC_CHA_TOR.MISS", "uncore_cha", "event=0x36"),
        event("UNC_M.RD", "uncore_imc", "event=5"),
    ];
    let scaled = |&(name, formula, scale): &(&str, &str, f64)| VendorMetric {
        scale,
        ..metric(name, formula)
    };
    let extras =
        Extras { uncore, metrics: metrics.iter().map(scaled).collect(), ..Extras::default() };
    Counter::builder().machine(&Machine::with_extras(extras)).target(Target::System)
}

fn metric(name: &str, formula: &str) -> VendorMetric {
    VendorMetric {
        name: name.into(),
        description: String::new(),
        formula: formula.into(),
        threshold: None,
        groups: vec!["Memory".into()],
        core_type: None,
        scale: 1.0,
        unit: None,
    }
}

fn with_metrics(metrics: impl Into<Vec<VendorMetric>>) -> Builder {
    let retirement_latencies = [("L2_RQSTS.MISS".into(), 2.5)].into();
    let extras = Extras { metrics: metrics.into(), retirement_latencies, ..Extras::default() };
    Counter::builder().machine(&Machine::with_extras(extras))
}

#[test]
fn an_uncore_name_is_encoded_on_each_unit() {
    // perf 6.1 gives this `config` for the same terms and fields.
    const CONFIG: u64 = 0xc8_17fe_0000_0135;
    let all = server(&[]).build(["unc_cha.miss"]).unwrap();
    assert_eq!(opened(), [(20, CONFIG, 0), (21, CONFIG, 0)]);
    drop(all);
    for pmu in ["uncore_cha_1", "cha_1", "*a_1"] {
        let _one = server(&[]).build([format!("{pmu}/UNC_CHA.MISS,filter_tid=3/")]).unwrap();
        assert_eq!(opened(), [(21, CONFIG, 3)], "{pmu}");
    }
    let _chosen = server(&[]).pmu("cha_0").build(["UNC_CHA.MISS"]).unwrap();
    assert_eq!(opened(), [(20, CONFIG, 0)]);
}

#[test]
fn a_group_gives_each_metric_scaled_once_or_says_why_not() {
    let builder = server(&[
        ("each", "UNC_CHA.MISS / source_count(UNC_CHA.MISS)", 100.0),
        ("twice", "2 * each", 1.0),
        ("chosen", "NO.SUCH if has_event(NO.SUCH) else UNC_CHA.MISS", 1.0),
        ("second", "duration_time", 1.0),
        ("absent", "UNC_M.RD", 1.0),
        ("faulty", "NO.SUCH", 1.0),
    ]);
    let mut counter = builder.metrics(["memory"]).build(["nanoseconds = duration_time"]).unwrap();
    let tally = interval(&mut counter, &[[3, 9, 9], [5, 9, 9]]);
    let value = |name: &str| tally[name].as_f64().unwrap();
    assert_eq!(["each", "twice", "chosen"].map(value), [400.0, 8.0, 8.0]);
    assert_eq!(value("second"), 1e-9 * value("nanoseconds"));
    assert_missing(&tally["absent"], Cause::Unsupported, "no PMU uncore_imc");
    assert_missing(&tally["faulty"], Cause::Unsupported, "NO.SUCH");
}

#[test]
fn a_mask_among_the_terms_replaces_that_of_the_name() {
    boot_intel(SKYLAKE, x86);
    let _counter = Counter::new([r"x = cpu@SW_PREFETCH_ACCESS.T0\,umask\=0xF@"]).unwrap();
    assert_eq!(opened(), [(4, 0xf32, 0)]);
}

#[test]
fn each_core_type_of_a_hybrid_has_its_own_metric() {
    let both = || {
        boot_intel(ALDER_LAKE, hybrid);
        let on = |core_type: &str, name, formula| VendorMetric {
            core_type: Some(core_type.into()),
            groups: if name == "ratio" { vec!["Memory".into()] } else { Vec::new() },
            ..metric(name, formula)
        };
        with_metrics([
            on("cpu_core", "ratio", "cpu_core@BR_INST_RETIRED.ALL_BRANCHES@ / width"),
            on("cpu_atom", "ratio", "BR_MISP_RETIRED.ALL_BRANCHES / width"),
            on("cpu_core", "width", "6"),
            on("cpu_atom", "width", "5"),
        ])
    };
    let mut counter = both().metrics(["Memory"]).build([""; 0]).unwrap();
    assert_eq!(opened(), [(4, 0xc4, 0), (10, 0xc5, 0)]);
    let tally = interval(&mut counter, &[[600, 100, 90], [50, 100, 10]]);
    assert_eq!(
        ["cpu_core/ratio", "cpu_atom/ratio"].map(|name| tally[name].as_f64()),
        [Some(100.0), Some(10.0)]
    );
    drop(counter);

    assert_eq!(both().build(["x = 2 * ratio"]).unwrap_err().kind(), ErrorKind::AmbiguousEvent);
    let mut counter = both().pmu("atom").metrics(["Memory"]).build(["x = 2 * ratio"]).unwrap();
    let values: Vec<_> =
        interval(&mut counter, &[[50, 100, 10]]).iter().map(Value::as_f64).collect();
    assert_eq!(values, [Some(20.0), Some(10.0)]);
}

#[test]
fn an_arm_metric_goes_by_the_cores_revision_and_slots() {
    // A Neoverse N2 counts a stalled slot too many in each cycle before r0p3.
    let formula = "(STALL_SLOT - (0 if strcmp_cpuid_str(0x410fd493) else CPU_CYCLES)) / (#slots * CPU_CYCLES)";
    for (midr, expected) in [(0x410f_d490_u64, 0.4), (0x410f_d493, 0.6)] {
        boot(|k| {
            k.cpu_ids = vec![CpuId::arm(midr); 4];
            k.file(
                "/sys/devices/system/cpu/cpu0/regs/identification/midr_el1",
                &format!("{midr:#x}"),
            );
            let events =
                [("events/cpu_cycles", "event=0x0011"), ("events/stall_slot", "event=0x003f")];
            k.pmu("armv8_pmuv3_0", 8, &events);
            k.pmu("armv8_pmuv3_0", 8, &[("cpus", "0-3"), ("caps/slots", "0x00000005")]);
        });
        let mut counter = with_metrics([metric("stalled", formula)]).build(["stalled"]).unwrap();
        let count = |(_, config, _)| [if config == 0x11 { 100 } else { 300 }, 9, 9];
        let states: Vec<_> = opened().into_iter().map(count).collect();
        assert_eq!(interval(&mut counter, &states)["stalled"].as_f64(), Some(expected));
    }
}

#[test]
fn a_retirement_latency_is_the_vendors_mean_or_missing() {
    boot_intel(SKYLAKE, x86);
    let builder = with_metrics([
        metric("known", "L2_RQSTS.MISS * L2_RQSTS.MISS:R"),
        metric("unknown", "cpu@L2_RQSTS.REFERENCES@R"),
    ]);
    let mut counter = builder.metrics(["Memory"]).build(["l2_rqsts.miss:R"]).unwrap();
    let tally = interval(&mut counter, &[[4, 9, 9]]);
    assert_eq!(
        (tally["known"].as_f64(), tally["known"].caveats()),
        (Some(10.0), &[Caveat::Approximate][..])
    );
    assert_missing(&tally["unknown"], Cause::Unsupported, "--record-tpebs");
    assert_missing(&tally["l2_rqsts.miss:R"], Cause::Unsupported, "--record-tpebs");
}

#[test]
fn a_threshold_counts_what_it_needs_and_compares_before_scaling() {
    for (references, expected) in [(10, 1.0), (2, 0.0)] {
        boot_intel(SKYLAKE, x86);
        let threshold = Some("child > 0.2 & child < 1 & parent > 5".into());
        let child =
            VendorMetric { threshold, scale: 100.0, ..metric("child", "L2_RQSTS.MISS / 10") };
        let builder = with_metrics([child, metric("parent", "L2_RQSTS.REFERENCES")]);
        let mut counter = builder.metrics(["child"]).thresholds(true).build([""; 0]).unwrap();
        let tally = interval(&mut counter, &[[3, 9, 9], [references, 9, 9]]);
        assert_eq!(tally["child past threshold"].as_f64(), Some(expected));
    }
}

#[test]
fn a_likwid_group_counts_the_units_that_there_are() {
    let group = "EVENTSET\nCBOX0C0 TOR_MISS\nCBOX1C0 TOR_MISS\nCBOX2C0 TOR_MISS\nMBOX0C1 CAS_COUNT_RD\nMBOX1C1 CAS_COUNT_WR\n\
        PWR0 PWR_PKG_ENERGY\nTMP0 TEMP_CORE\nMETRICS\n\
        Misses CBOX0C0+CBOX1C0+CBOX2C0\nRead MBOX0C1*64\nWritten MBOX1C1\nEnergy PWR0\nHeat TMP0";
    let file = std::env::temp_dir().join(format!("hwtally_{}.txt", std::process::id()));
    std::fs::write(&file, group).unwrap();
    let builder =
        server(&[]).definitions(&file).metrics([file.file_stem().unwrap().to_str().unwrap()]);
    kernel(|k| {
        for (pmu, kind, event, scale) in [
            ("uncore_imc_0", 30, "cas_count_read", "6.103515625e-5"),
            ("power", 40, "energy-pkg", "0.25"),
        ] {
            k.pmu(pmu, kind, &[("cpumask", "0"), ("format/event", "config:0-7")]);
            k.pmu(
                pmu,
                kind,
                &[
                    (&format!("events/{event}"), "event=2"),
                    (&format!("events/{event}.scale"), scale),
                ],
            );
        }
    });
    let built = builder.build([""; 0]);
    std::fs::remove_file(&file).unwrap();
    let states: Vec<_> = opened().iter().map(|&(kind, ..)| [kind.into(), 9, 9]).collect();
    let tally = interval(&mut built.unwrap(), &states);
    let values = ["Misses", "Read", "Energy"].map(|name| tally[name].as_f64().unwrap());
    assert_eq!(values, [20.0 + 21.0, 30.0 * 64.0, 40.0 * 0.25]);
    assert_missing(&tally["Written"], Cause::Unsupported, "no PMU");
    assert_missing(&tally["Heat"], Cause::Unsupported, "no count");
}

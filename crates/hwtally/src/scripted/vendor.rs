//! Vendors' metrics and uncore events.

use hwtally_pmu::{Extras, UncoreEvent, VendorMetric};

use super::native::{SKYLAKE, boot_intel, opened};
use super::*;
use crate::sys::script::boot;
use crate::{Builder, Machine, Target};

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
        pmu: pmu.into(),
        terms: Ok(terms.into()),
        scale: 1.0,
        unit: None,
    };
    let uncore = vec![
        event("UNC_CHA.MISS", "uncore_cha", "event=0x35,umask=0xc817fe01"),
        event("UNC_M.RD", "uncore_imc", "event=5"),
    ];
    let metric = |&(name, formula, scale): &(&str, &str, f64)| VendorMetric {
        name: name.into(),
        formula: formula.into(),
        groups: vec!["Memory".into()],
        core_type: None,
        scale,
        unit: None,
    };
    let extras = Extras { uncore, metrics: metrics.iter().map(metric).collect(), faults: vec![] };
    Counter::builder().machine(&Machine::with_extras(extras)).target(Target::System)
}

#[test]
fn an_uncore_name_is_encoded_on_each_unit() {
    // perf 6.1 gives this `config` for the same terms and fields.
    const CONFIG: u64 = 0xc8_17fe_0000_0135;
    let all = server(&[]).build(["unc_cha.miss"]).unwrap();
    assert_eq!(opened(), [(20, CONFIG, 0), (21, CONFIG, 0)]);
    drop(all);
    let _one = server(&[]).build(["uncore_cha_1/UNC_CHA.MISS,filter_tid=3/"]).unwrap();
    assert_eq!(opened(), [(21, CONFIG, 3)]);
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

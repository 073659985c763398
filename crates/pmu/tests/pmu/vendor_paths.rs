//! Every way to point at vendors' files is used, or refused aloud. The files here are made up.

use crate::vendor::folder;
use crate::*;
use hwtally_pmu::{CpuId, EventPath};

/// A list in Intel's form, with one event.
fn list(name: &str, code: u32) -> String {
    format!(
        r#"{{"Header": {{}}, "Events": [{{"EventName": "{name}", "EventCode": "{code}", "Counter": "0,1"}}]}}"#
    )
}

/// Each core type that has the event `NEW`, with its code there.
fn found(path: &EventPath, model: &str) -> Vec<(&'static str, u32)> {
    let events = path.named(model).unwrap().encode_all("NEW").unwrap();
    events.iter().map(|event| (event.cpu().name(), event.code())).collect()
}

const UNCORE: &str =
    r#"{"Events": [{"Unit": "iMC", "EventName": "UNC_M_NEW.RD", "EventCode": "5"}]}"#;

#[test]
fn a_hybrids_files_go_to_their_core_types_without_a_map() {
    let folder = folder(&[
        ("ARL/events/arrowlake_lioncove_core.json", list("NEW", 1)),
        ("ARL/events/arrowlake_skymont_core.json", list("NEW", 2)),
        ("ARL/events/arrowlake_crestmont_core.json", list("NEW", 3)),
        ("ARL/events/arrowlake_uncore.json", UNCORE.into()),
        ("ARL/metrics/arrowlake_metrics_lioncove_core.json", r#"{"Metrics": []}"#.into()),
    ]);
    let at = |below: &str| folder.path().join(below);
    let all = [("arrowlake/cpu_core", 1), ("arrowlake/cpu_atom", 2), ("arrowlake/cpu_lowpower", 3)];
    for below in ["", "ARL", "ARL/events"] {
        let path = EventPath::new([at(below)]).unwrap();
        assert_eq!(found(&path, "arrowlake"), all, "{below}");
        assert_eq!(path.all().unwrap().len(), Cpu::all().count());
    }
    let files = ["lioncove", "skymont", "crestmont"]
        .map(|design| at(&format!("ARL/events/arrowlake_{design}_core.json")));
    assert_eq!(found(&EventPath::new(&files).unwrap(), "arrowlake"), all);
    for (file, own) in files.iter().zip(all) {
        assert_eq!(found(&EventPath::new([file]).unwrap(), "arrowlake"), [own]);
    }
}

#[test]
fn a_map_above_a_folder_tells_its_ids_and_core_types() {
    let map = "GenuineIntel-6-F2,V1,/TWO/events/twolake_small_core.json,hybridcore,0x20,0x1,Atom\n\
        GenuineIntel-6-F2,V1,/TWO/events/twolake_big_core.json,hybridcore,0x40,0x1,Core\n\
        GenuineIntel-6-97,V1,/ADL/events/alderlake_gracemont_core.json,hybridcore,0x20,0x1,Atom\n\
        GenuineIntel-6-BE,V1,/ADL/events/alderlake_gracemont_core.json,core,,,\n";
    let folder = folder(&[
        ("mapfile.csv", map.into()),
        ("TWO/events/twolake_big_core.json", list("NEW", 1)),
        ("TWO/events/twolake_small_core.json", list("NEW", 2)),
        ("ADL/events/alderlake_gracemont_core.json", list("NEW", 3)),
    ]);
    let path = |below| EventPath::new([folder.path().join(below)]).unwrap();
    for path in ["", "mapfile.csv", "TWO", "TWO/events"].map(path) {
        let model = path.identify(&CpuId::x86("GenuineIntel", 0xf0620, 0)).unwrap().unwrap();
        assert_eq!(found(&path, model.name()), [("twolake/cpu_core", 1), ("twolake/cpu_atom", 2)]);
    }
    for path in ["", "ADL/events/alderlake_gracemont_core.json"].map(path) {
        assert_eq!(found(&path, "alderlake"), [("alderlake/cpu_atom", 3)]);
        assert_eq!(found(&path, "alderlaken"), [("alderlaken", 3)]);
    }
}

#[test]
fn several_paths_for_one_model_add_up_and_the_first_wins() {
    let folder = folder(&[
        ("a/skl/cache.json", list("NEW", 1)),
        ("b/skylake_core.json", list("NEW", 2)),
        ("b/skylake_mine.json", list("MINE", 3)),
        ("c/skylake/other.json", list("OTHER", 4)),
    ]);
    let paths = ["a", "b", "c/skylake/other.json"].map(|below| folder.path().join(below));
    let cpu = EventPath::new(paths).unwrap().named("skylake").unwrap();
    assert_eq!(["NEW", "MINE", "OTHER"].map(|name| cpu.encode(name).unwrap().code()), [1, 3, 4]);
}

#[test]
fn what_cannot_be_used_is_refused_by_name() {
    let folder = folder(&[
        ("icelakex_uncore.json", UNCORE.into()),
        ("haswell_matrix.json", r#"{"Events": [{"MATRIX_VALUE": "1"}]}"#.into()),
        ("metrics/skylake_metrics.json", r#"{"Metrics": []}"#.into()),
        ("notes.txt", String::new()),
        ("alderlake_core.json", list("NEW", 1)),
    ]);
    for below in ["icelakex_uncore.json", "haswell_matrix.json", "metrics", "notes.txt"] {
        assert_refused(EventPath::new([folder.path().join(below)]), ErrorKind::BadFile, below);
    }
    let refusal = || EventPath::new([folder.path()]).unwrap().named("alderlake");
    assert_refused(refusal(), ErrorKind::BadFile, "alderlake_core.json");
    assert_refused(refusal(), ErrorKind::BadFile, "core type");
}

#[test]
fn an_uncore_name_is_said_to_be_one() {
    for model in ["sapphirerapids", "alderlake"] {
        assert_refused(cpu(model).encode("UNC_M_CAS_COUNT.RD"), ErrorKind::OtherCpu, "uncore");
    }
}

#[test]
fn uncore_events_and_metrics_are_found_beside_the_core_events() {
    let uncore = r#"{"Events": [
        {"Unit": "CHA", "EventName": "A", "EventCode": "0x35", "UMask": "0x01", "UMaskExt": "0xc817fe", "Filter": "na"},
        {"Unit": "UPI LL", "EventName": "B", "EventCode": "2", "ExtSel": "1", "ScaleUnit": "7.11E-06Bytes"},
        {"Unit": "iMC", "EventName": "C", "EventCode": "2", "Novel": "1"}]}"#;
    let metrics = r#"[{"MetricName": "m", "MetricExpr": "A / B", "MetricGroup": "X;Y", "ScaleUnit": "100%"}]"#;
    let folder = folder(&[
        ("events/icelakex_core.json", list("NEW", 1)),
        ("events/icelakex_uncore.json", uncore.into()),
        ("events/icelakex_uncore_more.json", "[".into()),
        ("events/skylakex_uncore.json", UNCORE.into()),
        ("metrics/perf/icelakex_metrics_perf.json", metrics.into()),
    ]);
    let extras = EventPath::new([folder.path()]).unwrap().extras(cpu("icelakex"), &[]);
    let [a, b, c] = &extras.uncore[..] else { panic!("{extras:?}") };
    assert_eq!((&*a.pmu, a.terms.as_deref()), ("uncore_cha", Ok("event=0x35,umask=0xc817fe01")));
    assert_eq!((&*b.pmu, b.terms.as_deref(), b.scale), ("uncore_upi", Ok("event=0x102"), 7.11e-6));
    assert!(c.terms.as_ref().unwrap_err().contains("Novel"));
    assert!(extras.faults[0].contains("icelakex_uncore_more.json"));
    let metric = &extras.metrics[0];
    assert_eq!((metric.scale, metric.unit.as_deref(), &*metric.groups[1]), (100.0, Some("%"), "Y"));
}

#[test]
fn an_arm_core_has_shared_and_common_metrics_and_those_of_its_systems_units() {
    let mesh = r#"[
        {"EventName": "misses", "EventidCode": "1", "NodeType": "5", "Unit": "arm_cmn", "Compat": "(434|43c).*"},
        {"MetricName": "of_mesh", "MetricExpr": "misses", "Unit": "arm_cmn", "Compat": "(434|43c).*"}]"#;
    let folder = folder(&[
        ("arch/arm64/mapfile.csv", "0x00000000410fd0c0,v1,arm/neoverse-n1,core\n"),
        (
            "arch/arm64/sbsa.json",
            r#"[{"MetricName": "shared", "MetricExpr": "1", "ScaleUnit": "100%"}]"#,
        ),
        (
            "arch/arm64/arm/neoverse-n1/metrics.json",
            r#"[{"ArchStdEvent": "shared", "MetricExpr": "2", "MetricThreshold": "shared > 1"}]"#,
        ),
        ("arch/arm64/arm/cmn/sys/mesh.json", mesh),
        ("arch/common/common/metrics.json", r#"[{"MetricName": "common", "MetricExpr": "3"}]"#),
    ]);
    let extras = |identifier: &str| {
        let units = [("arm_cmn_0".into(), identifier.into())];
        EventPath::new([folder.path()]).unwrap().extras(cpu("neoverse-n1"), &units)
    };
    let names =
        |identifier| extras(identifier).metrics.into_iter().map(|own| own.name).collect::<Vec<_>>();
    assert_eq!(names("43c01"), ["shared", "of_mesh", "common"]);
    assert_eq!(names("43601"), ["shared", "common"]);
    let extras = extras("434");
    assert_eq!(extras.uncore[0].terms.as_deref(), Ok("eventid=0x1,type=0x5"));
    let shared = &extras.metrics[0];
    assert_eq!(
        (&*shared.formula, shared.scale, shared.threshold.as_deref()),
        ("2", 100.0, Some("shared > 1"))
    );
}

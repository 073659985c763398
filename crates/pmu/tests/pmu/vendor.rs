//! Folders of vendor JSON. The files here are made up, in the vendors' layouts.

use crate::*;
use hwtally_pmu::{CpuId, EventPath, Planner};
use tempfile::TempDir;

pub fn folder(files: &[(&str, impl AsRef<[u8]>)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

const LIST: &str =
    "Family-model,Version,Filename,EventType\nGenuineIntel-6-F[01],v1,futurelake,core\n";

fn future(events: impl AsRef<[u8]>) -> Result<Cpu, Error> {
    let folder = folder(&[
        ("x86/mapfile.csv", LIST.as_bytes()),
        ("x86/futurelake/cache.json", events.as_ref()),
    ]);
    EventPath::new([folder.path()])?
        .identify(&CpuId::x86("GenuineIntel", 0xf0610, 0))
        .map(Option::unwrap)
}

#[test]
fn a_new_model_in_linuxs_layout_is_identified_encoded_and_planned() {
    let cpu = future(
        r#"[{"EventName": "A.ONE", "EventCode": "0x24", "UMask": "0x1", "Counter": "0,1,2,3,4,5", "BriefDescription": "First\nof all."},
            {"EventName": "A.TWO", "EventCode": "0x24", "UMask": "0x1", "UMaskExt": "0x2", "Counter": "2"},
            {"EventName": "B", "EventCode": "0x2A,0x2B", "UMask": "1", "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x10001", "Counter": "2"},
            {"EventName": "UNC_C", "EventCode": "0x1", "Unit": "iMC", "PortMask": "0x1"},
            {"MetricName": "m", "MetricExpr": "1"}]"#,
    )
    .unwrap();
    let encode = |text| cpu.encode(text).unwrap();
    assert_eq!((cpu.name(), cpu.counters().to_string().as_str()), ("futurelake", "0-5, fixed 0-2"));
    assert_eq!(encode("a.one").description(), Some("First of all."));
    assert_eq!(
        [encode("a.one"), encode("a.two")].map(|event| event.perf().unwrap().config),
        [0x124, 0x200_0000_0124]
    );
    assert_eq!(values(&encode("B")), [0x43_012a, 0x10001]);
    assert_eq!(encode("LLC_MISSES").counters().to_string(), "0-5");
    assert_eq!(Planner::new(&[encode("B"), encode("A.TWO")]).plan().unwrap().passes().len(), 2);
    assert!(cpu.encode("UNC_C").is_err());
}

#[test]
fn intels_layout_adds_descriptions_events_and_hybrids() {
    let list = "Family-model,Version,Filename,EventType,Core Type,Native Model ID,Core Role Name\r\n\
        GenuineIntel-6-4E,V1,/SKL/events/skylake_core.json,core,,,\r\n\
        GenuineIntel-6-4E,V1,/SKL/events/skylake_uncore.json,uncore,,,\r\n\
        GenuineIntel-6-F2,V1,/TWO/events/twolake_small_core.json,hybridcore,0x20,0x1,Atom\r\n\
        GenuineIntel-6-F2,V1,/TWO/events/twolake_big_core.json,hybridcore,0x40,0x1,Core\r\n";
    let file = |code| {
        format!(
            r#"{{"Header": {{}}, "Events": [
                {{"EventName": "L2_RQSTS.MISS", "EventCode": "{code}", "UMask": "0x3F", "MSRIndex": "0x00", "Counter": "0,1", "BriefDescription": "Theirs."}},
                {{"EventName": "NEW", "EventCode": "0x77", "Counter": "0,1"}}]}}"#
        )
    };
    let files = [
        ("mapfile.csv", list.to_owned()),
        ("SKL/events/skylake_core.json", file(1)),
        ("TWO/events/twolake_small_core.json", file(2)),
        ("TWO/events/twolake_big_core.json", file(3)),
    ];
    let folder = folder(&files);
    for path in [folder.path().to_owned(), folder.path().join("SKL/events")] {
        let skylake = EventPath::new([path]).unwrap().named("skl").unwrap();
        let miss = skylake.encode("l2_rqsts.miss").unwrap();
        assert_eq!((miss.code(), miss.description()), (0x24, Some("Theirs.")));
        assert_eq!(
            (skylake.encode("new").unwrap().code(), skylake.encode("L2_RQSTS").unwrap().umask()),
            (0x77, 0xff)
        );
    }
    let path = EventPath::new([folder.path()]).unwrap();
    let both = path.named("twolake").unwrap().encode_all("L2_RQSTS.MISS").unwrap();
    let codes: Vec<_> =
        both.iter().map(|event| (event.cpu().core_type().unwrap(), event.code())).collect();
    assert_eq!(codes, [("cpu_core", 3), ("cpu_atom", 2)]);
    assert_eq!(path.all().unwrap().len(), Cpu::all().count() + 1);
    assert_eq!(path.named("pentium3").unwrap(), cpu("pentium3"));
}

#[test]
fn the_names_and_fields_of_cascade_and_nova_lake_are_understood() {
    let cpu = future(
        r#"[{"EventName": "OFFCORE_RESPONSE:request=A:response=B.C", "EventCode": "0xB7, 0xBB", "UMask": "0x01",
             "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x10001"},
            {"EventName": "OMR", "EventCode": "0xd6", "UMask": "0x01,0x02,0x04,0x08", "MSRIndex": "0x3E0,0x3E1,0x3E2,0x3E3",
             "MSRValue": "0x7", "Offmodule": "1", "CounterType": "PGMABLE", "ProgrammingRestriction": "MSRIndex-UMask"},
            {"EventName": "RENAMED", "EventCode": "0xc4", "UMask": "0x00", "UMask2": "0x01"}]"#,
    )
    .unwrap();
    let encoded = |text| values(&cpu.encode(text).unwrap());
    assert_eq!(encoded("OFFCORE_RESPONSE:request=A:response=B.C"), [0x43_01b7, 0x10001]);
    assert_eq!(encoded("OFFCORE_RESPONSE.A.B.C"), [0x43_01b7, 0x10001]);
    assert_eq!(encoded("OMR"), [0x43_01d6, 7]);
    assert_eq!(encoded("RENAMED"), [0x100_0043_00c4]);
}

#[test]
fn a_files_errata_reach_new_events_and_built_in_ones() {
    let events = r#"[
        {"EventName": "L2_RQSTS.MISS", "EventCode": "0x24", "UMask": "0x3f", "Errata": "X1, X2"},
        {"EventName": "NEW.ONE", "EventCode": "0x77", "UMask": "1", "Errata": "Errata AC_CPU_3"},
        {"EventName": "NEW.TWO", "EventCode": "0x77", "UMask": "2", "BriefDescription": "Level 2.  Spec update: X4 (Precise event)"},
        {"EventName": "NEW.NULL", "EventCode": "0x77", "UMask": "4", "Errata": "null"},
        {"EventName": "NEW.ZERO", "EventCode": "0x77", "UMask": "8", "Errata": "0"},
        {"EventName": "LONGEST_LAT_CACHE.MISS", "EventCode": "0x2e", "UMask": "0x41"}]"#;
    let folder = folder(&[("skylake/cache.json", events)]);
    let cpu = EventPath::new([folder.path()]).unwrap().named("skylake").unwrap();
    let ids = |text| Some(cpu.encode(text).unwrap().warning()?.split_once("vendor's ")?.1);
    assert_eq!(ids("L2_RQSTS.MISS"), Some("errata X1, X2"));
    assert_eq!(ids("NEW.ONE"), Some("erratum AC_CPU_3"));
    assert_eq!(ids("NEW.TWO"), Some("erratum X4"));
    assert_eq!([ids("NEW.NULL"), ids("NEW.ZERO")], [None, None]);
    assert_eq!(ids("LONGEST_LAT_CACHE.MISS"), Some("erratum SKL057"));
}

#[test]
fn a_vendors_event_replaces_one_that_only_libpfm4_had() {
    let events = r#"[{"EventName": "UOPS_RETIRED.ALL", "EventCode": "0xc2", "UMask": "0x7"}]"#;
    let folder = folder(&[("skylake/pipeline.json", events)]);
    let cpu = EventPath::new([folder.path()]).unwrap().named("skylake").unwrap();
    let all = cpu.encode("UOPS_RETIRED.ALL").unwrap();
    assert_eq!((all.umask(), all.warning()), (7, None));
    assert_eq!(cpu.encode("UOPS_RETIRED.ANY").unwrap().umask(), 1);
}

#[test]
fn arm_models_refer_to_shared_events() {
    let folder = folder(&[
        ("arch/arm64/mapfile.csv", "# A comment.\n0x00000000410fdff0,v1,arm/next,core\n"),
        (
            "arch/arm64/common-and-microarch.json",
            r#"[{"EventName": "STALL", "EventCode": "0x3C"}]"#,
        ),
        (
            "arch/arm64/arm/next/stall.json",
            r#"[{"ArchStdEvent": "STALL", "PublicDescription": "Idle."}]"#,
        ),
    ]);
    let next = EventPath::new([folder.path()])
        .unwrap()
        .identify(&CpuId::arm(0x411f_dff2))
        .unwrap()
        .unwrap();
    let stall = next.encode("stall").unwrap();
    assert_eq!((next.name(), stall.code(), stall.description()), ("next", 0x3c, Some("Idle.")));
}

#[test]
fn a_byte_order_mark_or_utf_16_reads_like_a_clean_file() {
    let text = "\u{feff}[{\"EventName\": \"A\",\r\n\"EventCode\": 7}]";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert_eq!(future(bytes).unwrap().encode("A").unwrap().code(), 7);
    }
}

#[test]
fn a_broken_file_is_named_with_its_fault() {
    let cases = [
        (r#"[{"EventName": "A",]"#, "line 1 column 20"),
        ("", "EOF"),
        ("7", "expected a list"),
        ("[7]", "entry 1 is not an object"),
        (r#"[{"EventCode": "1"}]"#, "no EventName"),
        (r#"[{"EventName": "A\tB"}]"#, "a name is made of"),
        (r#"[{"EventName": "A", "EventCode": "0x1c0"}]"#, "event `A`: EventCode 0x1c0 is too wide"),
        (r#"[{"EventName": "A", "UMask": "lots"}]"#, "`lots` is not a number"),
        (r#"[{"EventName": "A", "UMaskExt2": "1"}]"#, "unknown field `UMaskExt2`"),
        (r#"[{"EventName": "A", "ProgrammingRestriction": "Odd"}]"#, "Restriction `Odd`"),
        (r#"[{"EventName": "A", "MSRIndex": "0x123"}]"#, "unknown register 0x123"),
        (r#"[{"EventName": "A", "Counter": "0,99"}]"#, "too wide"),
        (
            r#"[{"EventName": "A", "EventCode": "1"}, {"EventName": "a", "EventCode": "2"}]"#,
            "defined twice",
        ),
    ];
    for (text, words) in cases {
        assert_refused(future(text), ErrorKind::BadFile, words);
        assert_refused(future(text), ErrorKind::BadFile, "cache.json");
    }
    assert_refused(EventPath::new(["/no/such/folder"]), ErrorKind::BadFile, "/no/such/folder");
    assert_refused(
        EventPath::new([folder(&[("a.txt", "")]).path()]),
        ErrorKind::BadFile,
        "neither a mapfile.csv",
    );
    assert_refused(
        EventPath::new([folder(&[("mapfile.csv", "a;b;c;d")]).path()]),
        ErrorKind::BadFile,
        "line 1",
    );
}

#[test]
fn files_past_the_limits_are_refused() {
    let map = folder(&[("mapfile.csv", LIST.repeat(4000))]);
    let refusals =
        [EventPath::new([map.path()]).unwrap_err(), future("[".repeat(200)).unwrap_err()];
    for (refusal, words) in refusals.iter().zip(["limit of 256 KiB", "recursion limit"]) {
        assert!(refusal.message().contains(words), "{refusal}");
    }
}

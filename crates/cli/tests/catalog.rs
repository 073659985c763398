//! `cpus`, `list`, `encode`, `decode` and `plan`, as a user runs them.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

/// Runs the words of `line`, and gives the exit status, stdout and stderr.
fn run_with(event_path: Option<&Path>, line: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hwtally"));
    command.args(line.split(' ')).env_remove("HWTALLY_EVENT_PATH");
    let output =
        command.envs(event_path.map(|path| ("HWTALLY_EVENT_PATH", path))).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn run(line: &str) -> (i32, String, String) {
    run_with(None, line)
}

#[track_caller]
fn answer(line: &str, exit: i32) -> Value {
    let (status, stdout, stderr) = run(&format!("{line} --format json"));
    assert_eq!(status, exit, "{stderr}");
    serde_json::from_str(&stdout).unwrap()
}

fn column(list: &Value, key: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[test]
fn cpus_gives_counters_width_and_manual() {
    let cpus = answer("cpus", 0);
    let named =
        |name: &str| cpus.as_array().unwrap().iter().find(|cpu| cpu["name"] == name).unwrap();
    assert_eq!(
        (&named("itanium2")["counters"], &named("itanium2")["width"]),
        (&json!([4, 5, 6, 7]), &json!(47))
    );
    assert_eq!(named("k7")["manual"], "AMD publication 22007, appendix D");
    assert_eq!(
        column(&named("alderlake")["core_types"], "name"),
        ["alderlake/cpu_core", "alderlake/cpu_atom"]
    );
    assert!(run("cpus").1.contains("0-3, fixed 0-2"));
}

#[test]
fn list_searches_by_words_and_by_counter() {
    assert!(
        column(&answer("list --cpu skylake l2 miss", 0), "name").contains(&json!("L2_RQSTS.MISS"))
    );
    let on_first = column(&answer("list --cpu pentium3 --counter 0", 0), "name");
    assert!(on_first.contains(&json!("FLOPS")) && !on_first.contains(&json!("MUL")));
    assert_eq!(answer("list --cpu pentium3 l2_dmus", 0)[0]["alias_of"], "L2_DBUS_BUSY_RD");
    assert!(run("list --cpu bonnell itlb.small").1.contains("Core 2"));
    assert_eq!(answer("list --cpu k7 zebra", 0), json!([]));
    assert_eq!(run("list --cpu k7 --counter fixed0").0, 2);
}

#[test]
fn list_tries_each_event_of_this_machine() {
    let (status, stdout, stderr) = run("list ret --format json");
    if status != 0 {
        return assert!(stderr.contains("not in the catalogue"), "{stderr}");
    }
    let events: Vec<Value> = serde_json::from_str(&stdout).unwrap();
    assert!(!events.is_empty());
    assert!(
        events.iter().all(|event| event["available"].as_bool() == Some(event["reason"].is_null()))
    );
}

#[test]
fn encode_answers_for_every_event_and_fails_if_one_did() {
    let answers = answer("encode --cpu pentium3 INST_RETIRED:u NOPE", 2);
    let expected = json!({"event": "INST_RETIRED:u", "code": 192, "umask": 0, "counters": [0, 1],
        "registers": [{"name": "EVTSEL", "value": "0x4100c0"}]});
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(answers[0][key], *value));
    let perf = ["type", "config", "config1", "exclude_user", "exclude_kernel"]
        .map(|key| answers[0]["perf"][key].clone());
    assert_eq!(json!(perf), json!([4, "0xc0", "0x0", false, true]));
    assert!(
        answers[1]["event"] == "NOPE"
            && answers[1]["error"].as_str().unwrap().contains("unknown event")
    );

    assert_eq!(answer("encode --cpu p5 flops", 0)[0].get("perf"), Some(&Value::Null));
    assert_eq!(
        column(&answer("encode skl::L2_RQSTS:MISS p6::MUL", 0), "cpu"),
        ["skylake", "pentium3"]
    );
    assert_eq!(
        column(&answer("encode --cpu pentium3 pic0=inst_retired,pic1=l2_ld,sys", 0), "counters"),
        [json!([0]), json!([1])]
    );
    let (status, stdout, stderr) = run("encode --cpu bonnell ITLB.SMALL_MISS");
    assert!(status == 0 && stdout.contains("0x430282") && stderr.contains("Core 2"));
}

#[test]
fn a_users_text_stays_text() {
    assert!(run("encode --cpu k7 =1+1 --format csv").1.contains(",'=1+1,"));
    assert!(!run("encode --cpu k7 a\x1b[2J").2.contains('\x1b'));
}

#[test]
fn decode_takes_registers_and_perfs_codes() {
    let names = |line| column(&answer(line, 0), "event");
    assert_eq!(names("decode --cpu pentium3 0x4100c0 r12"), ["INST_RETIRED:u", "MUL"]);
    assert_eq!(
        names("decode --cpu netburst 0x2600020f 0x3d000"),
        names("decode --cpu netburst 0x2600020f,0x3d000")
    );
    let errors =
        column(&answer("decode --cpu pentium3 0x200000 zz 0x1ffffffffffffffff", 2), "error");
    assert!(errors.iter().all(Value::is_string));
}

#[test]
fn plan_gives_counters_writes_and_the_conflict() {
    let plan = answer("plan --cpu pentium3 MUL DIV", 0);
    assert_eq!(
        column(&plan["passes"], "events"),
        [json!([{"event": "MUL", "counter": 1}]), json!([{"event": "DIV", "counter": 1}])]
    );
    assert_eq!(
        plan["passes"][0]["writes"][1],
        json!({"register": "EVTSEL1", "address": "0x187", "value": "0x30012"})
    );
    assert_eq!(
        plan["conflict"],
        json!({"events": ["MUL", "DIV"], "reason": "both can only use counter 1"})
    );
    assert!(run("plan --cpu pentium3 MUL DIV").1.contains("Pass 2 of 2"));
    assert_eq!(
        answer("plan --cpu skl --reserve fixed1 cpu_clk_unhalted.thread", 0)["passes"][0]["events"]
            [0]["counter"],
        0
    );
    assert_eq!(column(&answer("plan --cpu adl inst_retired.any", 0)["passes"], "pass"), [1, 1]);
    for line in ["plan --cpu bonnell ITLB.SMALL_MISS", "plan --cpu k7 NOPE", "plan --cpu z80 MUL"] {
        assert_eq!(run(line).0, 2, "{line}");
    }
}

#[test]
fn the_event_path_adds_processors_and_a_broken_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("futurelake/core.json");
    std::fs::create_dir(file.parent().unwrap()).unwrap();
    std::fs::write(
        &file,
        r#"[{"EventName": "NEW", "EventCode": "0x77", "BriefDescription": "Novelties."}]"#,
    )
    .unwrap();
    let run = |line| run_with(Some(folder.path()), line);
    assert!(run("cpus").1.contains("futurelake"));
    assert!(run("list --cpu futurelake novelties").1.contains("0x77"));
    std::fs::write(&file, "[{").unwrap();
    let (status, _, stderr) = run("encode --cpu futurelake NEW");
    assert!(status == 2 && stderr.contains("core.json") && stderr.contains("line 1"), "{stderr}");
}

#[test]
fn list_gives_the_definitions_on_the_chosen_processor() {
    let preset = &answer("list --cpu pentium3 PAPI_L1_DCM", 0)[0];
    assert_eq!([&preset["kind"], &preset["definition"]], ["preset", "DCU_LINES_IN"]);
    assert_eq!(preset["approximate"], true);
    let metrics = answer("list --cpu itanium2 --kind metric l1i_miss", 0);
    assert_eq!(column(&metrics, "definition"), ["L2_INST_DEMAND_READS / L1I_READS"]);
    assert_eq!(column(&answer("list --cpu alderlake topdown --kind metric", 0), "cpu").len(), 8);
    assert_eq!(answer("list --cpu p5 PAPI_L3_TCM", 0), json!([]));
    assert!(run("list --cpu amdzen4 ipc").1.contains("ex_ret_instr / ls_not_halted_cyc"));
}

#[test]
fn encode_takes_presets_and_metrics() {
    let answers = answer("encode --cpu pentium3 l1_dcm:u ipc PAPI_L3_TCM x=MUL/wall-time", 2);
    assert_eq!(column(&answers, "event"), ["l1_dcm:u", "ipc", "ipc", "PAPI_L3_TCM", "x"]);
    assert_eq!(
        column(&answers, "code"),
        [json!(0x45), json!(0xc0), json!(0x79), json!(null), json!(0x12)]
    );
    assert_eq!(answers[0]["registers"][0]["value"], "0x410045");
    assert!(
        answers[3]["error"].as_str().unwrap().contains("pentium3 has no events for PAPI_L3_TCM")
    );
}

#[test]
fn plan_keeps_a_metrics_inputs_together_and_shares_them() {
    let passes = |line| {
        let plan = answer(&format!("plan {line}"), 0);
        column(&plan["passes"], "events")
            .iter()
            .map(|pass| column(pass, "event"))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        passes("--cpu pentium3 DATA_MEM_REFS IFU_IFETCH l1d_miss_ratio l1i_miss_ratio"),
        [["DATA_MEM_REFS", "DCU_LINES_IN"], ["IFU_IFETCH", "IFU_IFETCH_MISS"]]
    );
    assert_eq!(passes("--cpu pentium3 ipc cpi PAPI_TOT_CYC"), [["PAPI_TOT_CYC", "INST_RETIRED"]]);
    assert_eq!(passes("--cpu amdzen4 topdown").concat().len(), 5);
    assert_eq!(passes("--cpu itanium2 stalls").len(), 2);
    assert_eq!(run("plan --cpu pentium3 topdown").0, 2);
}

#[test]
fn answers_and_advice_are_in_the_users_words() {
    for (line, exit, words) in [
        (
            "plan --cpu p4 branches branch-misses PAPI_L1_LDM",
            0,
            "branches, branch-misses and PAPI_L1_LDM cannot",
        ),
        ("plan --cpu skylake cycles,instructions", 2, "an argument of its own"),
        ("plan --cpu skylake cycles page-faults", 2, "`page-faults` takes no counter"),
        ("encode --cpu skylake instrctions", 2, "did you mean instructions?"),
        ("encode --cpu zen4 cycles", 2, "did you mean amdzen4?"),
        ("list --cpu skylake task-clock", 0, "also knows task-clock"),
    ] {
        let (status, stdout, stderr) = run(line);
        let said = stdout + &stderr;
        assert!(status == exit && said.contains(words), "{line}: {status}: {said}");
    }
}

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
fn plan_says_where_linux_is_stricter() {
    let pair = ["INST_RETIRED.PREC_DIST", "INST_RETIRED.TOTAL_CYCLES_PS"];
    let line = format!("plan --cpu skylake {}", pair.join(" "));
    let plan = answer(&line, 0);
    assert_eq!((plan["passes"].as_array().unwrap().len(), &plan["conflict"]), (1, &Value::Null));
    let conflict = json!({"events": pair, "reason": "both can only use counter 1"});
    let expected =
        json!([{"cpu": "skylake", "passes": [[pair[0]], [pair[1]]], "conflict": conflict}]);
    assert_eq!(plan["linux"], expected);
    assert!(run(&line).1.contains("Linux is stricter"));

    let plan = answer("plan --cpu prescott replay_event.BOGUS x87_assist.PREA", 0);
    assert!(plan["linux"][0]["conflict"]["reason"].as_str().unwrap().contains("pair of ESCRs"));
    assert_eq!(answer("plan --cpu prescott instr_retired x87_assist", 0)["linux"], Value::Null);
    let refused = answer("plan --cpu prescott machine_clear.SMCLEAR", 0);
    assert_eq!(refused["passes"][0]["events"][0]["warning"], "Linux refuses this mask");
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
        ("plan --cpu skylake cycles page-faults", 0, "`page-faults` takes no counter"),
        ("encode --cpu skylake page-faults", 2, "`page-faults` takes no counter"),
        ("encode --cpu skylake cycles,page-faults", 0, "`page-faults` takes no counter"),
        ("plan --cpu pentium3 {MUL,DIV}", 2, "a group with MUL and DIV does not fit one pass"),
        ("plan --cpu skylake {cycles,instructions", 2, "this group is not closed"),
        ("plan --cpu skylake l2_rqst:miss", 2, "did you mean L2_RQSTS?"),
        ("encode --cpu skylake cycles:x", 2, "unknown modifier `x`"),
        ("encode --cpu skylake cpu_core/cycles/", 2, "skylake has no PMU named `cpu_core`"),
        ("encode --cpu skylake cpu/event=zz/", 2, "`zz` is not a number"),
        ("encode --cpu skylake cpu/event=0x100/", 2, "too wide for the event code"),
        ("encode --cpu skylake cpu/event=1,umsk=1/", 2, "`umsk=1`"),
        ("encode --cpu skylake slots", 2, "unknown event `slots`"),
        ("encode --cpu icelake topdown-mem-bound", 2, "unknown event `topdown-mem-bound`"),
        ("encode --cpu skylake instrctions", 2, "did you mean instructions?"),
        ("encode --cpu zen4 cycles", 2, "did you mean amdzen4?"),
        ("list --cpu skylake task-clock", 0, "also knows task-clock"),
    ] {
        let (status, stdout, stderr) = run(line);
        let said = stdout + &stderr;
        assert!(status == exit && said.contains(words), "{line}: {status}: {said}");
    }
}

/// The values follow from the formats and named events that Linux's drivers put in sysfs.
#[test]
fn encode_takes_perfs_spellings_for_any_processor() {
    for (line, expected) in [
        ("skylake cpu/event=0xc3,umask=0x1,edge=1,cmask=1/u", "0x10401c3:u"),
        ("skylake cpu/inv,cmask=1,event=0xe,umask=1,period=1000/", "0x180010e"),
        ("skylake cpu/event=0,umask=3/k", "0x300:k"),
        ("skylake cpu/config=0x1c2,cmask=2/,cpu/r1c2/,r1c2:pp", "0x20001c2 0x1c2 0x1c2"),
        ("skylake cpu/event=0xb7,umask=1,offcore_rsp=0x10001/", "0x1b7+0x10001"),
        ("skylake cpu/config=0x1b7,config1=0x10001/", "0x1b7+0x10001"),
        ("skylake cpu/event=0xc6,umask=1,frontend=0x11/", "0x1c6+0x11"),
        ("skylake cpu/mem-loads,ldlat=30/P,mem-stores:pp", "0x1cd+0x1e 0x82d0"),
        ("skylake l2_rqsts.miss:ppu,cpu/l2_rqsts.miss,cmask=2,inv/", "0x3f24:u 0x2803f24"),
        ("skylake cpu/cycles/u,cpu/cpu-cycles,cmask=1/,cycles-ct", "0x3c:u 0x100003c 0x30000003c"),
        (
            "skylake {cycles,instructions:k,r3f24,l2_rqsts.miss:k:c=1}:u",
            "0x3c:u 0xc0:k 0x3f24:u 0x1003f24:k",
        ),
        ("skylake l1d-loads,L1-dcache-load-misses", "0x81d0 0x151"),
        ("skylake x=\"cpu/event=0x3c/\"/r1c2", "0x3c 0x1c2"),
        ("alderlake cpu_core/l2_rqsts.miss/,cpu_atom/cycles/u", "0x3f24 0x3c:u"),
        ("alderlake cpu/event=0xc4/,slots,topdown-retiring", "0xc4 0xc4 0x400 0x8000 0xc2"),
        ("lunarlake cpu_atom/topdown-fe-bound/,cpu_core/topdown-mem-bound/u", "0x19c 0x8700:u"),
        ("amdzen4 cpu/event=0x1c0,umask=1/,cpu/ex_ret_instr/k", "0x1000001c0 0xc0:k"),
        ("neoverse-n1 armv8_pmuv3_0/event=0x11,long/,armv8_pmuv3/inst_retired/u", "0x11 0x8:u"),
        ("t410 cpu/event=0x3f,threshold=2,threshold_compare=2,threshold_count/", "0x3f+0x54"),
        ("prescott cpu/escr=0x4c00060f,cccr=0x39000/", "0x4c00060f00039000"),
        ("skylake r1c2,twice=2*r3f24,cycles", "0x1c2 0x3f24 0x3c"),
        ("skylake LLC-load-misses,node-loads", "0x1b7+0x3ffc020001 0x1b7+0x1fc4000001"),
        ("pentium3 cpu/event=0x29,umask=0xf,edge/", "0x40f29"),
    ] {
        let said = |perf: &Value| {
            let word = |key: &str| perf[key].as_str().unwrap();
            let extra =
                if word("config1") == "0x0" { "" } else { &format!("+{}", word("config1")) };
            let only = |key: &str, mode| if perf[key] == true { mode } else { "" };
            [word("config"), extra, only("exclude_kernel", ":u"), only("exclude_user", ":k")]
                .concat()
        };
        let found = column(&answer(&format!("encode --cpu {line}"), 0), "perf");
        assert_eq!(found.iter().map(said).collect::<Vec<_>>().join(" "), expected, "{line}");
    }
    let named = answer("encode --cpu skylake cpu/event=0x3c,name=mine/,cycles:pp", 0);
    assert_eq!(column(&named, "event"), ["mine", "cycles:pp"]);
    assert_eq!(named[0]["counters"], json!([0, 1, 2, 3, 33]));
    assert_eq!(column(&answer("encode cycles,skl::L2_RQSTS:MISS", 0), "cpu"), ["skylake"; 2]);
    assert_eq!(answer("encode --cpu skylake cycles=\"cpu/cycles/\"", 0)[0]["code"], 0x3c);
}

#[test]
fn plan_keeps_a_group_in_one_pass_and_gives_the_kernels_events_no_counter() {
    let plan = answer(
        "plan --cpu pentium3 L2_LD,{INST_RETIRED,cs,L2_ST},tsc mem:0x10 power/energy-pkg/",
        0,
    );
    let passes = column(&plan["passes"], "events");
    let passes: Vec<_> = passes.iter().map(|pass| column(pass, "event")).collect();
    assert_eq!(passes, [&["L2_LD"][..], &["INST_RETIRED", "L2_ST"]]);
    assert_eq!(plan["no_counter"], json!(["cs", "tsc", "mem:0x10", "power/energy-pkg/"]));
    assert_eq!(answer("plan --cpu skylake task-clock", 0)["passes"], json!([]));
    assert_eq!(run("plan --cpu pentium3 --reserve 0 {L2_LD,L2_ST}").0, 2);
}

#[test]
fn top_down_is_planned_on_every_core_with_slots() {
    let cpus = answer("cpus", 0);
    let models = cpus.as_array().unwrap().iter();
    let cores = models.flat_map(|cpu| match cpu["core_types"].as_array() {
        Some(core_types) if !core_types.is_empty() => core_types,
        _ => std::slice::from_ref(cpu),
    });
    let has_slots =
        |cpu: &&Value| cpu["counters"].as_array().is_some_and(|all| all.contains(&json!(35)));
    let names: Vec<_> = cores.filter(has_slots).map(|cpu| cpu["name"].as_str().unwrap()).collect();
    assert!(names.len() >= 13, "{names:?}");
    for name in names {
        let model = name.split('/').next().unwrap();
        let passes = answer(&format!("plan --cpu {model} topdown"), 0)["passes"].clone();
        assert!(column(&passes, "pass").iter().all(|pass| pass == 1), "{model}");
        assert_eq!(passes[0]["cpu"], name);
        for list in [
            "cycles,topdown-retiring,slots,topdown-be-bound",
            "cycles,{topdown-retiring,topdown-be-bound}",
        ] {
            let pass = &answer(&format!("plan --cpu {name} {list}"), 0)["passes"][0];
            assert_eq!(
                column(&pass["events"], "event"),
                ["slots", "cycles", "topdown-retiring", "topdown-be-bound"]
            );
            assert_eq!(json!(column(&pass["events"], "counter")), json!([35, 33, null, null]));
            assert_eq!(column(&pass["writes"], "value").last().unwrap(), "0x1000a00000000");
        }
    }
    // The metrics go into the pass of their slots, however many passes there are.
    let plan =
        answer(&format!("plan --cpu icelake {}topdown-fe-bound,slots", "r3f24,".repeat(9)), 0);
    let counters =
        column(&plan["passes"], "events").into_iter().map(|pass| column(&pass, "counter"));
    let with_metric: Vec<_> = counters.filter(|pass| pass.contains(&Value::Null)).collect();
    assert!(with_metric.len() == 1 && with_metric[0][0] == 35, "{with_metric:?}");
    assert_eq!(run("plan --cpu icelake --reserve fixed3 topdown-retiring").0, 2);
}

#[test]
fn libpfm4s_name_for_a_generic_event_encodes_as_perfs_does() {
    let both =
        answer("encode --cpu amdzen2 perf::PERF_COUNT_HW_CACHE_L1D:ACCESS L1-dcache-loads", 0);
    let registers = column(&both, "registers");
    assert_eq!((registers.len(), &registers[0]), (2, &registers[1]));
}

#[test]
fn vendors_metrics_and_uncore_events_are_listed_encoded_and_planned() {
    let folder = tempfile::tempdir().unwrap();
    let entries = r#"[{"EventName": "ONE", "EventCode": "1", "Counter": "0", "Unit": "cpu_core"},
        {"EventName": "UNC_M_READ.ALL", "Unit": "iMC", "EventCode": "5", "UMask": "0xcf", "BriefDescription": "Lines read"},
        {"MetricName": "wait", "MetricGroup": "Level2", "Unit": "cpu_core", "MetricThreshold": "wait > 1",
         "MetricExpr": "ONE / UNC_M_READ.ALL / msr@tsc@ + (NO.SUCH if has_event(NO.SUCH) else 0)"},
        {"MetricName": "wait", "MetricGroup": "Level2", "Unit": "cpu_atom",
         "MetricExpr": "cpu_atom@BR_INST_RETIRED.COND\\,umask\\=3@ / imc_1@UNC_M_READ.ALL\\,thresh\\=2@"}]"#;
    std::fs::create_dir(folder.path().join("alderlake")).unwrap();
    std::fs::write(folder.path().join("alderlake/all.json"), entries).unwrap();
    let answer = |line: &str| {
        let (exit, stdout, stderr) =
            run_with(Some(folder.path()), &format!("{line} --cpu alderlake --format json"));
        assert_eq!(exit, 0, "{stderr}");
        serde_json::from_str::<Value>(&stdout).unwrap()
    };
    let terms = "uncore_imc/event=0x5,umask=0xcf/";
    assert_eq!(column(&answer("list --kind uncore lines read"), "definition"), [terms]);
    let metrics = answer("list level2");
    assert_eq!(column(&metrics, "cpu"), ["alderlake/cpu_core", "alderlake/cpu_atom"]);
    assert_eq!(metrics[0]["threshold"], "wait > 1");

    assert_eq!(column(&answer("encode unc_m_read.all"), "uncore"), [terms]);
    let encoded = answer("encode LEVEL2");
    assert_eq!(
        column(&encoded, "event"),
        ["cpu_core/wait", "cpu_core/wait", "cpu_atom/wait", "cpu_atom/wait"]
    );
    assert_eq!([0, 2].map(|at| &encoded[at]["perf"]["config"]), ["0x1", "0x3c4"]);
    assert_eq!(encoded[3]["uncore"], "imc_1/event=0x5,umask=0xcf,thresh=2/");

    let plan = answer("plan wait");
    assert_eq!(column(&plan["passes"], "cpu"), ["alderlake/cpu_core", "alderlake/cpu_atom"]);
    assert_eq!(plan["no_counter"], json!(["UNC_M_READ.ALL"]));
}

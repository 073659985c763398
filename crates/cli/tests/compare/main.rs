//! `hwtally compare`, on reports written here so that every answer is known.

mod suites;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

struct Answer {
    exit: i32,
    out: String,
    err: String,
}

impl Answer {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{}", self.err))
    }

    #[track_caller]
    fn expect(&self, exit: i32, words: &str) {
        assert!(self.exit == exit && self.err.contains(words), "{}: {}", self.exit, self.err);
    }
}

fn hwtally(folder: &tempfile::TempDir, words: &str) -> Answer {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hwtally"));
    let output = command.current_dir(folder).args(words.split_whitespace()).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    Answer { exit: output.status.code().unwrap(), out, err }
}

fn compare(base: &Value, new: &Value, flags: &str) -> Answer {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("base.json"), base.to_string()).unwrap();
    fs::write(folder.path().join("new.json"), new.to_string()).unwrap();
    hwtally(&folder, &format!("compare base.json new.json {flags}"))
}

fn with(mut object: Value, keys: Value) -> Value {
    object.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    object
}

fn event(name: &str, value: impl Into<Value>) -> Value {
    json!({"name": name, "value": value.into(), "status": "exact", "source": "emulated",
           "scope": "user", "caveats": []})
}

fn report(events: impl Into<Value>) -> Value {
    json!({"format": 1, "command": ["app"], "exit": 0, "events": events.into()})
}

fn counting(instructions: u64) -> Value {
    report([event("instructions", instructions)])
}

fn repeated(samples: &[f64]) -> Value {
    let mean = samples.iter().sum::<f64>() / samples.len() as f64;
    let event = with(event("cycles", mean), json!({"source": "hardware", "samples": samples}));
    with(report([event]), json!({"runs": samples.len()}))
}

fn region(name: &str, calls: u64, instructions: u64, children: &[Value]) -> Value {
    json!({"name": name, "calls": calls, "events": [event("instructions", instructions)],
           "children": children})
}

/// A report whose total is the sum of its functions.
fn program(functions: &[(&str, &str, u64)]) -> Value {
    let function = |&(name, object, count): &(&str, &str, u64)| json!({"name": name, "object": object, "events": [event("instructions", count)]});
    let listed: Vec<_> = functions.iter().map(function).collect();
    with(counting(functions.iter().map(|function| function.2).sum()), json!({"functions": listed}))
}

#[test]
fn a_limit_holds_to_the_last_event() {
    for (base, new, limit, exit) in [
        (1000, 1010, "1%", 0),
        (1000, 1011, "1%", 1),
        (10_000, 10_057, "0.57%", 0),
        (1000, 1, "1%", 0),
        (1000, 950, "-5%", 0),
        (1000, 949, "-5%", 1),
        (1000, 9000, "-5%", 0),
        (1000, 999, "-0%", 1),
        (0, 0, "0%", 0),
        (0, 1, "1000%", 1),
        (u64::MAX - 1, u64::MAX, "0%", 1),
    ] {
        let flags = format!("--limit instructions={limit} --format json");
        let answer = compare(&counting(base), &counting(new), &flags);
        assert_eq!(answer.exit, exit, "{base} to {new}, limit {limit}");
        assert_eq!(answer.json()["verdict"], ["passed", "exceeded"][exit as usize]);
        assert_eq!(answer.json()["changes"][0]["difference"], new.wrapping_sub(base) as i64);
    }
}

#[test]
fn the_interval_is_that_of_welchs_test() {
    // R's `t.test(extra ~ group, data = sleep)` gives 1.58, from -0.2054832 to 3.3654832.
    let base = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0].map(|x| x + 99.25);
    let new = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4].map(|x| x + 99.25);
    let answer = compare(&repeated(&base), &repeated(&new), "--format json").json();
    let change = &answer["changes"][0];
    let found = [&change["percent"], &change["interval"][0], &change["interval"][1]];
    for (found, expected) in found.into_iter().zip([1.58, -0.205_483_2, 3.365_483_2]) {
        assert!((found.as_f64().unwrap() - expected).abs() < 1e-5, "{change}");
    }
}

#[test]
fn noise_is_no_regression() {
    let base = repeated(&[90.0, 110.0, 95.0, 105.0, 100.0]);
    let noisy = compare(&base, &repeated(&[93.0, 113.0, 98.0, 108.0, 103.0]), "-l cycles=1%");
    noisy.expect(0, "by less than the noise");
    assert!(noisy.out.contains("inconclusive") && noisy.out.contains("within noise"));
    compare(&base, &repeated(&[123.0, 143.0, 128.0, 138.0, 133.0]), "-l cycles=1%").expect(1, "");
    compare(&base, &repeated(&[110.0]), "-l cycles=1%").expect(0, "by less than the noise");
    compare(&repeated(&[100.0; 3]), &repeated(&[102.0; 3]), "-l cycles=1%").expect(1, "");
    compare(&repeated(&[100.0]), &repeated(&[102.0]), "-l cycles=1%").expect(1, "use -r");
}

#[test]
fn it_does_not_judge_what_it_cannot() {
    let changed = |keys| report([with(event("instructions", 100), keys)]);
    let missing = json!({"value": null, "status": "missing", "reason": "no PMU; get one"});
    let model = |text| with(counting(100), json!({"model": text}));
    for (odd, words) in [
        (changed(missing), "no PMU; get one"),
        (changed(json!({"caveats": ["perturbed"]})), "is perturbed in"),
        (changed(json!({"source": "hardware"})), "the same --source"),
        (changed(json!({"scope": "all"})), "the scopes of instructions differ"),
        (changed(json!({"unit": "ns"})), "the units of instructions differ"),
        (report([event("loads", 100)]), "does not have instructions"),
        (with(counting(100), json!({"exit": 139})), "failed with status 139"),
        (model("l1d=48K/12/64"), "the same --cache"),
    ] {
        for (base, new) in [(&model("l1d=32K/8/64"), &odd), (&odd, &model("l1d=32K/8/64"))] {
            let answer = compare(base, new, "--limit instructions=1% --format json");
            answer.expect(2, words);
            assert!(!answer.out.contains("passed"), "{}", answer.out);
            assert_eq!(answer.json()["verdict"], "cannot-judge");
        }
    }
    let typo = compare(&counting(1), &counting(1), "--limit instuctions=1%");
    typo.expect(2, "do not both have instuctions; they have instructions");
}

#[test]
fn values_without_a_limit_are_no_obstacle() {
    let run = |instructions: u64| {
        let missing = with(event("cycles", Value::Null), json!({"status": "missing"}));
        let perturbed = with(event("wall-time", 5), json!({"caveats": ["perturbed"]}));
        report([event("instructions", instructions), missing, perturbed])
    };
    let answer = compare(&run(100), &run(101), "--limit instructions=1%");
    assert_eq!((answer.exit, &answer.err[..]), (0, ""));
}

#[test]
fn other_commands_and_cpus_get_a_warning_and_a_verdict() {
    let base = with(counting(100), json!({"cpu_features": ["avx2", "avx512f"]}));
    let new = with(counting(200), json!({"cpu_features": ["avx2"], "command": ["app", "-v"]}));
    let answer = compare(&base, &new, "--limit instructions=1%");
    answer.expect(1, "warning: the commands differ: `app` in base.json, `app -v` in new.json");
    answer.expect(1, "warning: the CPU's features differ: only base.json had avx512f;");
}

#[test]
fn metrics_regions_and_cgroups_have_limits_too() {
    let run = |ipc: f64, lex: u64, other: &str| {
        let regions =
            [region("parse", 1, 900, &[region("lex", 3, lex, &[])]), region(other, 1, 5, &[])];
        with(counting(1000), json!({"metrics": [event("ipc", ipc)], "regions": regions}))
    };
    let (base, new) = (run(2.0, 100, "old"), run(1.8, 110, "young"));
    for (limit, exit) in [
        ("ipc=-5%", 1),
        ("ipc=-10%", 0),
        ("instructions=1%", 0),
        ("instructions@parse=1%", 0),
        ("instructions@parse/lex=1%", 1),
        ("instructions@*=1% --allow-removed", 1),
        ("instructions@*=10% --allow-removed", 0),
        ("instructions@*=10%", 2),
        ("instructions@old=1%", 2),
        ("instructions@old=1% --allow-removed", 0),
        ("instructions@young=1%", 2),
        ("instructions@lex=1%", 2),
        ("loads@*=1%", 2),
    ] {
        assert_eq!(compare(&base, &new, &format!("-l {limit}")).exit, exit, "{limit}");
    }
    let in_cgroups = |counts: [(&str, u64); 2]| {
        report(counts.map(|(name, count)| with(event("faults", count), json!({"cgroup": name}))))
    };
    let (base, new) = (in_cgroups([("a", 10), ("b", 20)]), in_cgroups([("b", 20), ("a", 15)]));
    let answer = compare(&base, &new, "-l faults=1%");
    assert!(answer.out.ends_with("Past the limit: faults in a +50.00%.\n"), "{}", answer.out);
}

fn two_builds() -> [Value; 2] {
    let common = [("main", "/a/old", 5000), ("copy", "/lib/libc.so.6", 3000)];
    let base = [("parse", "/a/old", 1000), ("copy", "/a/old", 990), ("gone", "/a/old", 10)];
    let new = [
        ("main", "/b/new", 5000),
        ("copy", "/usr/lib/libc.so.6", 3000),
        ("parse", "/b/new", 1180),
        ("copy", "/b/new", 990),
        ("check", "/b/new", 30),
    ];
    [program(&[&common[..], &base].concat()), program(&new)]
}

#[test]
fn a_change_is_pinned_on_its_functions_wherever_the_builds_lie() {
    let [base, new] = two_builds();
    let expected = "\
base.json → new.json

  value           base     new  change       %  limit  verdict   obtained
  instructions  10,000  10,200    +200  +2.00%    +1%  exceeded  exact, emulated, user mode only

instructions by function

   base    new  change         %  share  object  function
  1,000  1,180    +180   +18.00%  90.0%  new     parse
      0     30     +30    from 0  15.0%  new     check
     10      0     -10  -100.00%  -5.0%  old     gone

Past the limit: instructions +2.00%.
";
    assert_eq!(compare(&base, &new, "--limit instructions=1%").out, expected);
    assert_eq!(
        compare(&base, &new, "--top 1 --format json").json()["functions"],
        json!([{"event": "instructions", "name": "parse", "object": "/b/new", "base": 1000,
                "new": 1180, "difference": 180, "percent": 18.0, "share": 90.0}])
    );
    assert_eq!(
        compare(&base, &new, "--top 1 -l instructions=1% --format csv").out,
        "kind,name,region,function,object,base,new,difference,percent,low,high,limit,verdict,\
         unit,base_status,new_status,source,caveats,cgroup,cost\n\
         event,instructions,,,,10000,10200,200,2,,,1,exceeded,,exact,exact,emulated,,,\n\
         function,instructions,,parse,/b/new,1000,1180,180,18,,,,,,exact,exact,emulated,,,\n"
    );
    compare(&counting(10_000), &new, "").expect(0, "only new.json has functions");
}

#[test]
fn names_stay_text_in_every_format() {
    let name = format!("=1+1|`a``<script>\"x\",\n# *b* \u{1b}[31m{}", "z".repeat(10_000));
    let run = |count| {
        let regions = [region(&name, 1, count, &[])];
        with(program(&[(&name, "app", count)]), json!({"regions": regions}))
    };
    let shown =
        |format| compare(&run(1), &run(2), &format!("-l instructions@*=1% --format {format}"));

    assert_eq!(shown("json").json()["functions"][0]["name"], name);
    let text = shown("csv").out;
    let rows: Vec<_> = csv::Reader::from_reader(text.as_bytes()).records().flatten().collect();
    assert_eq!([&rows[1][2], &rows[2][3]], [&format!("'{name}"); 2]);
    let table = shown("table").out;
    assert!(!table.contains('\x1b') && table.contains(&name[name.len() - 10_000..]));

    let page = shown("markdown").out;
    let heading = r#"### Past the limit: instructions@=1+1\|\`a\`\`\<script\>"x",\\n\# \*b\* "#;
    assert!(page.starts_with(heading), "{}", &page[..200]);
    assert!(page.contains(r#"| ``` =1+1\|`a``<script>"x",\n# *b* \u{1b}[31mzzz"#));
    assert!(page.contains("| **exceeded** |"));
}

#[test]
fn bad_files_and_flags_are_explained() {
    let folder = tempfile::tempdir().unwrap();
    let good = counting(1).to_string();
    for (name, text) in [("good", &good[..]), ("cut", &good[..40]), ("newer", r#"{"format": 2}"#)] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    hwtally(&folder, "compare good absent").expect(2, "cannot read `absent`");
    hwtally(&folder, "compare cut good").expect(2, "`cut` is cut short");
    hwtally(&folder, "compare good newer").expect(2, "a newer hwtally");
    hwtally(&folder, "compare good good --limit instructions=1").expect(2, "write 1%");
}

#[test]
fn it_judges_what_stat_saves() {
    let folder = tempfile::tempdir().unwrap();
    for (file, command) in [("base", "true"), ("new", "sleep 0.05"), ("failed", "false")] {
        hwtally(&folder, &format!("stat -r 2 -e wall-time --format json -o {file} {command}"));
    }
    let same = hwtally(&folder, "compare base base --limit wall-time=0%");
    assert_eq!((same.exit, &same.err[..]), (0, ""));
    let change = &hwtally(&folder, "compare base new --format json").json()["changes"][0];
    assert!(change["interval"][0].as_f64().unwrap() <= change["percent"].as_f64().unwrap());
    hwtally(&folder, "compare base failed").expect(2, "failed with status 1");

    let saved: Value =
        serde_json::from_slice(&fs::read(folder.path().join("base")).unwrap()).unwrap();
    let features = saved["cpu_features"].as_array().unwrap();
    assert_eq!(features[0], std::env::consts::ARCH);
    if let Ok(kernels) = fs::read_to_string("/proc/cpuinfo") {
        for name in ["avx2", "avx512f", "bmi2", "sve"] {
            let is_listed = kernels.split_whitespace().any(|word| word == name);
            assert_eq!(features.contains(&name.into()), is_listed, "{name}");
        }
    }
}

#[test]
fn another_formula_or_number_of_ranks_gets_a_warning() {
    let side = |formula: &str, ranks: usize| {
        let metric = with(event("m", 1), json!({"metric": true, "formula": formula}));
        let processes = vec![json!({"host": "a", "pid": 1}); ranks];
        with(counting(1), json!({"metrics": [metric], "processes": processes}))
    };
    assert_eq!(compare(&side("a", 2), &side("a", 2), "-l m=1%").err, "");
    compare(&side("a", 2), &side("b", 2), "-l m=1%").expect(0, "m has another formula");
    compare(&side("a", 4), &side("a", 3), "").expect(0, "4 in base.json, 3 in new.json");
}

#[test]
fn a_functions_ratio_is_neither_summed_nor_taken_for_zero() {
    let side = |functions: &[(&str, &str, f64)]| {
        let ratio = |value| [with(event("ratio", value), json!({"metric": true}))];
        let function = |&(name, object, value)| json!({"name": name, "object": object, "events": ratio(value)});
        let listed: Vec<_> = functions.iter().map(function).collect();
        with(counting(1), json!({"metrics": ratio(functions[0].2), "functions": listed}))
    };
    let base = side(&[("kept", "app", 0.5), ("gone", "app", 0.5), ("split", "a", 0.5)]);
    let new = side(&[("kept", "app", 0.75), ("split", "b", 0.5), ("split", "c", 0.5)]);
    let functions = &compare(&base, &new, "--format json").json()["functions"];
    assert_eq!(functions.as_array().unwrap().len(), 1, "{functions}");
    assert_eq!((&functions[0]["percent"], &functions[0]["share"]), (&json!(50.0), &Value::Null));
}

/// An estimate with these parts: execution, chains, speculation, fetch and memory.
fn estimate(parts: [u64; 5]) -> Value {
    let modelled = |name: &str, count| with(event(name, count), json!({"status": "modelled"}));
    let names = ["execution", "chain", "speculation", "fetch", "memory"];
    let names = names.map(|kind| format!("estimated-{kind}-cycles"));
    let inputs: Vec<_> = names.iter().zip(parts).map(|(name, part)| modelled(name, part)).collect();
    let formula = format!("count(\"{}\")", names.join("\" + \""));
    let whole = modelled("estimated-cycles", parts.iter().sum());
    with(whole, json!({"formula": formula, "inputs": inputs}))
}

fn estimated(walk: [u64; 5], hash: [u64; 5], core: &str) -> Value {
    let function =
        |name, parts| json!({"name": name, "object": "app", "events": [estimate(parts)]});
    let total = estimate(std::array::from_fn(|kind| walk[kind] + hash[kind]));
    let functions = [function("walk", walk), function("hash", hash)];
    with(report([total]), json!({"functions": functions, "model": format!("branch=4K{core}")}))
}

#[test]
fn an_estimate_past_its_limit_names_the_function_and_the_kind_of_cost() {
    let base = estimated([300, 0, 0, 0, 100], [100, 500, 0, 0, 0], ",core=generic-1");
    let new = estimated([200, 0, 0, 0, 700], [100, 600, 0, 0, 0], ",core=generic-1");
    let answer =
        |format| compare(&base, &new, &format!("-l estimated-cycles=2% --format {format}"));
    for format in ["table", "markdown"] {
        let Answer { exit, out, .. } = answer(format);
        let conclusion = "Past the limit: estimated-cycles +60.00% (data memory in walk).";
        assert!(exit == 1 && out.contains(conclusion) && out.contains("by kind of cost"), "{out}");
    }
    let json = answer("json").json();
    let costs = [&json["changes"][0], &json["functions"][0], &json["functions"][1]];
    assert_eq!(costs.map(|it| &it["cost"]), ["data memory", "data memory", "dependency chains"]);
    let parts = json["changes"][0]["parts"].as_array().unwrap().iter();
    let differences: Vec<_> = parts.map(|part| part["difference"].as_i64().unwrap()).collect();
    assert_eq!(differences, [-100, 100, 0, 0, 600]);
    let csv = answer("csv").out;
    let row = |start| csv.lines().find(|row| row.starts_with(start)).expect(&csv);
    assert!(row("function,estimated-cycles,,hash,").ends_with(",dependency chains"));
    assert!(row("part,estimated-memory-cycles,,,,100,700,600,").ends_with(",data memory"));
}

#[test]
fn an_estimate_is_not_judged_across_two_cores() {
    let of = |core| estimated([1; 5], [1; 5], core);
    let judge = |base, new| compare(&of(base), &of(new), "-l estimated-cycles=2%");
    judge(",core=generic-1", ",core=generic-1").expect(0, "");
    judge(",core=generic-1", ",core=generic-2").expect(2, "two versions of the core: generic-1 in");
    judge("", "").expect(2, "which version of the core");
}

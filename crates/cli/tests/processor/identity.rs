//! Which processor this is, against what Linux has found.

use std::fs;

use hwtally_pmu::Cpu;

use crate::hwtally;

fn cpuinfo(field: &str) -> String {
    let text = fs::read_to_string("/proc/cpuinfo").unwrap();
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(name, _)| name.trim() == field).unwrap().1.trim().to_owned()
}

/// The catalogue for the family and model that Linux has read.
pub fn cpu() -> Cpu {
    let name = match ["cpu family", "model"].map(|field| cpuinfo(field).parse::<u8>().unwrap()) {
        [6, 0x07] => "pentium3",
        [15, 1] => "netburst",
        [15, 4] => "prescott",
        [6, 0x17] => "core2",
        [6, 0x1c] => "bonnell",
        [6, 0x3c] => "haswell",
        [6, 0x55] => "skylakex",
        [6, 0x8c] => "tigerlake",
        [6, 0x8f] => "sapphirerapids",
        other => panic!("add the catalogue of family and model {other:?}"),
    };
    Cpu::named(name).unwrap()
}

pub fn catalogue() {
    let encoded = hwtally("encode --format json PAPI_TOT_INS");
    assert_eq!(encoded[0]["cpu"], cpu().name(), "{encoded}");
}

pub fn extensions() {
    let report = hwtally("stat --format json -e task-clock true");
    let (named, flags) = (report["cpu_features"].as_array().unwrap(), cpuinfo("flags"));
    let mut extensions = vec!["ssse3", "movbe", "avx2"];
    if cfg!(target_arch = "x86") {
        extensions.extend(["sse", "sse2"]);
    }
    for extension in extensions {
        let is_present = flags.split(' ').any(|flag| flag == extension);
        assert_eq!(named.contains(&extension.into()), is_present, "{extension} in {named:?}");
    }
}

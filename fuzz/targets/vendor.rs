//! A vendor's map file on the first two lines, and then its JSON.
#![no_main]

use hwtally_pmu::{EventPath, Planner};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let first_lines = bytes.split_inclusive(|&byte| byte == b'\n').take(2);
    let (map, json) = bytes.split_at(first_lines.map(<[u8]>::len).sum());
    // The map names folders to be read, which must be among these.
    if map.contains(&b'/') || map.contains(&b'.') {
        return;
    }
    for architecture in ["x86", "arm64"] {
        let map = hwtally_fuzz::file(&format!("{architecture}/{architecture}/mapfile.csv"), map);
        hwtally_fuzz::file(&format!("{architecture}/{architecture}/new/events.json"), json);
        let folder = EventPath::new([map.ancestors().nth(2).unwrap()]);
        let Ok(cpu) = folder.and_then(|folder| folder.named("new")) else { continue };
        let events: Vec<_> =
            cpu.events().flat_map(|entry| cpu.encode(entry.name())).take(8).collect();
        events.iter().for_each(|event| drop((event.registers(), event.perf())));
        drop(Planner::new(&events).plan());
    }
});

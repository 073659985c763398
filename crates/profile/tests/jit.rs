//! Perf maps and jitdump files, and which of their records holds when.

use fastrand::Rng;
use hwtally_profile::{JitLog, When};

fn at(nanoseconds: u64, map_length: usize) -> When {
    When { nanoseconds, map_length: map_length as u64 }
}

fn name(log: &JitLog, address: u64, when: When) -> String {
    log.find(address, when).map_or("-".into(), |function| function.name.to_string())
}

/// A jitdump file, whose records are each a kind, a time and a body.
fn dump(records: &[(u32, u64, Vec<u8>)]) -> Vec<u8> {
    let mut bytes = [0x4a69_5444_u32, 1, 40, 62, 0, 7, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
    for (kind, time, body) in records {
        bytes.extend([*kind, body.len() as u32 + 16].map(u32::to_le_bytes).concat());
        bytes.extend(time.to_le_bytes().iter().chain(body));
    }
    bytes
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn load(time: u64, number: u64, address: u64, name: &str, code: &[u8]) -> (u32, u64, Vec<u8>) {
    let fields = words(&[0, address, address, code.len() as u64, number]);
    (0, time, [&fields, name.as_bytes(), &[0], code].concat())
}

fn sample_dump() -> Vec<u8> {
    let line = |address, line, file: &[u8]| [&words(&[address, line]), file, &[0]].concat();
    let lines = [words(&[0x1000, 2]), line(0x1000, 3, b"a.js"), line(0x1008, 9, &[0xff])];
    dump(&[
        (2, 100, lines.concat()),
        load(100, 1, 0x1000, "first", &[1; 16]),
        (77, 150, vec![0; 5]),
        (1, 200, words(&[0, 0x2000, 0x1000, 0x2000, 16, 1])),
        load(300, 2, 0x1000, "second", &[2; 16]),
    ])
}

#[test]
fn a_jitdump_file_has_times_lines_and_moves() {
    let log = JitLog::from_jitdump(&sample_dump(), 50);
    assert_eq!(log.damage(), None);
    let names = [(0x100f, 299), (0x100f, 300), (0x2000, 400), (0x1010, 400)];
    let names = names.map(|(address, time)| name(&log, address, at(time, 0)));
    assert_eq!(names, ["first", "second", "first", "-"]);
    let line = |address| log.find(address, at(250, 0)).unwrap().line.unwrap();
    let expected = [3, 9, 9].map(|line| ("a.js".into(), line));
    assert_eq!([0x1007, 0x1008, 0x2008].map(line), expected);
}

#[test]
fn a_jitdump_file_that_is_cut_short_keeps_its_whole_records() {
    let bytes = sample_dump();
    let log = JitLog::from_jitdump(&bytes[..bytes.len() - 1], 50);
    assert_eq!(name(&log, 0x2000, at(400, 0)), "first");
    assert!(log.damage().unwrap().starts_with("the record at byte"));
    assert_eq!(JitLog::from_jitdump(&bytes[1..], 50).damage(), Some("its header is damaged"));
}

#[test]
fn a_damaged_line_of_a_map_costs_only_its_name() {
    let map = b"0x1000 0x10 a b\r\n\n2000 zz b\n3000 10\nffffffffffffffff 2 d\n5000\t10\t\xffe";
    let log = JitLog::from_perf_map(map, 0);
    let names = [0x100f, 0x2000, 0x3000, 0x5000].map(|address| name(&log, address, at(0, 99)));
    assert_eq!(names, ["a b", "-", "-", "\u{fffd}e"]);
    assert_eq!(log.damage(), Some("line 3 and 2 more are damaged"));
}

#[test]
fn a_map_names_an_address_by_its_last_record_so_far() {
    for seed in 0..200 {
        let (mut random, mut map, mut records) = (Rng::with_seed(seed), String::new(), Vec::new());
        for number in 0..random.usize(1..30) {
            let (start, size) = (random.u64(..300), random.u64(1..300) >> random.u32(..8));
            map += &format!("{start:x} {size:x} f{number}\n");
            records.push((start..start + size, map.len(), format!("f{number}")));
        }
        let log = JitLog::from_perf_map(map.as_bytes(), 0);
        for (address, length) in (0..600).step_by(7).map(|it| (it, random.usize(..=map.len()))) {
            let mut covering = records.iter().filter(|(code, ..)| code.contains(&address));
            let written = covering.clone().rfind(|&&(_, end, _)| end <= length);
            let expected = written.or(covering.next()).map_or("-", |(.., name)| name);
            assert_eq!(name(&log, address, at(0, length)), expected, "seed {seed}");
        }
    }
}

/// The names of `versions` of the code at one address, which all ran before `map` was written.
fn written_at_exit(map: &str, versions: &[&[u8]]) -> Vec<String> {
    let mut log = JitLog::from_perf_map(map.as_bytes(), 0);
    let pieces = (1..).zip(versions).map(|(time, &code)| (at(time, 0), 0x1000, code));
    log.replay(pieces.clone());
    pieces.map(|(when, address, _)| name(&log, address, when)).collect()
}

#[test]
fn late_records_go_with_the_versions_of_the_code_in_order() {
    let (old, new, mut patched) = ([1; 40], [2; 40], [2; 40]);
    patched[10..22].fill(3);
    let (two, one) = ("1000 28 old\n1000 28 new\n", "1000 28 new\n");
    assert_eq!(written_at_exit(two, &[&old, &old, &new, &patched]), ["old", "old", "new", "new"]);
    assert_eq!(written_at_exit(two, &[&[1, 2, 3], &[1, 2, 4]]), ["old", "new"]);
    assert_eq!(written_at_exit(one, &[&old, &new, &patched]), ["-", "new", "new"]);
}

#[test]
fn a_patch_does_not_bring_a_later_record_forward() {
    let (old, new, mut patched) = ([1; 40], [2; 40], [1; 40]);
    patched[0] = 9;
    let bytes = dump(&[load(20, 1, 0x1000, "old", &old), load(50, 2, 0x1000, "new", &new)]);
    let mut log = JitLog::from_jitdump(&bytes, 0);
    let pieces = [(10, &old), (30, &patched), (40, &new)];
    log.replay(pieces.map(|(time, code)| (at(time, 0), 0x1000, &code[..])));
    assert_eq!(pieces.map(|(time, _)| name(&log, 0x1000, at(time, 0))), ["old", "old", "new"]);
}

#[test]
fn mutated_files_name_only_what_they_hold() {
    let map =
        "1000 10 JS:*f /a.js:1:2\n1008 20 py::g:/b.py\n2000 8 TRACE-1$h$3\n1000 8 a::b()[T]\n";
    for seed in 0..3000 {
        let mut random = Rng::with_seed(seed);
        let is_map = random.bool();
        let mut bytes = if is_map { map.into() } else { sample_dump() };
        for _ in 0..random.usize(1..5) {
            let (at, other) = (random.usize(..bytes.len()), bytes[random.usize(..bytes.len())]);
            bytes[at] = [0, 0xff, other, random.u8(..)][random.usize(..4)];
        }
        bytes.truncate(bytes.len() - random.usize(..8));
        let mut log = match is_map {
            true => JitLog::from_perf_map(&bytes, random.usize(..4)),
            false => JitLog::from_jitdump(&bytes, 50),
        };
        let code: Vec<_> = (0..64).map(|_| random.u8(..3)).collect();
        let mut piece = |time: u64| {
            let address = [0x1000, 0x2000, u64::MAX - 32][random.usize(..3)] + random.u64(..32);
            (at(time * 20, time as usize * 4), address, &code[random.usize(..64)..])
        };
        let pieces: Vec<_> = (0..20).map(&mut piece).collect();
        log.replay(pieces.iter().copied());
        for function in pieces.iter().filter_map(|&(when, address, _)| log.find(address, when)) {
            assert!(!log.is_empty() && !function.name.contains(char::is_control), "seed {seed}");
        }
    }
}

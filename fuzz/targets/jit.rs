//! Perf maps and jitdump files.
#![no_main]

use hwtally_profile::{JitLog, When};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The input serves as the code that ran too.
    let pieces = (0..).zip(bytes.chunks(40)).map(|(time, code)| {
        let when = When { nanoseconds: time * 16, map_length: time * 8 };
        (when, 0x1000 + u64::from(code[0]), code)
    });
    for mut log in [JitLog::from_perf_map(bytes, 0), JitLog::from_jitdump(bytes, 1)] {
        log.replay(pieces.clone());
        for (when, address, _) in pieces.clone() {
            assert!(log.find(address, when).is_none() || !log.is_empty());
        }
    }
});

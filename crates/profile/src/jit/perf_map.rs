//! `/tmp/perf-PID.map`: a line for each function, with its start and size in hexadecimal and its name.

use super::{JitLog, Record, When};

impl JitLog {
    /// Reads a perf map, whose first bytes up to `start` are some earlier process's.
    pub fn from_perf_map(map: &[u8], start: usize) -> Self {
        let (mut records, mut damaged, mut end) = (Vec::new(), Vec::new(), 0);
        for (index, line) in map.split_inclusive(|&byte| byte == b'\n').enumerate() {
            end += line.len();
            let own = &line[line.len().saturating_sub(end.saturating_sub(start))..];
            let own = String::from_utf8_lossy(own.trim_ascii());
            let written = When { nanoseconds: 0, map_length: end as u64 };
            match parse(&own) {
                Some(record) => records.push(Record { written, ..record }),
                None if own.is_empty() => {}
                None => damaged.push(index + 1),
            }
        }
        let damage = damaged.split_first().map(|(first, rest)| match rest.len() {
            0 => format!("line {first} is damaged"),
            more => format!("line {first} and {more} more are damaged"),
        });
        Self::new(records, damage)
    }
}

fn parse(line: &str) -> Option<Record> {
    let (start, rest) = split_number(line)?;
    let (size, name) = split_number(rest)?;
    let name = name.replace(char::is_control, " ").into();
    Some(Record { code: start..start.checked_add(size)?, name, ..Record::default() })
}

fn split_number(text: &str) -> Option<(u64, &str)> {
    let (number, rest) = text.split_once([' ', '\t'])?;
    let digits = ["0x", "0X"].iter().find_map(|prefix| number.strip_prefix(prefix));
    Some((u64::from_str_radix(digits.unwrap_or(number), 16).ok()?, rest.trim_start()))
}

//! `jit-PID.dump`, as `tools/perf/Documentation/jitdump-specification.txt` in Linux describes it.

use std::collections::HashMap;
use std::sync::Arc;

use gimli::{EndianSlice, Reader, RunTimeEndian};

use super::{JitLog, Record, When};
use crate::SourceLine;

type Bytes<'a> = EndianSlice<'a, RunTimeEndian>;

const MAGIC: u32 = 0x4a69_5444;
/// The size of the fields that every file's header has, and of the header of a record.
const FILE_HEADER: usize = 40;
const RECORD_HEADER: usize = 16;
/// A flag: the times are the processor's ticks.
const HAS_TICKS: u64 = 1;

const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;

/// `perf` puts a function's code after an ELF header, whose size V8 adds to the addresses of lines.
const V8_LINE_SHIFT: u64 = 0x40;
/// V8 signs its files in the header's padding.
const V8_PADDING: u32 = 0xdead_beef;

#[derive(Default)]
struct Parser {
    /// When the process started, or `None` if the file's times are by no known clock.
    start: Option<u64>,
    is_from_v8: bool,
    records: Vec<Record>,
    /// The index of the record of each function, by the number that the JIT gave it.
    numbered: HashMap<u64, usize>,
    /// The lines of functions that are yet to be loaded, by their addresses.
    lines: HashMap<u64, Vec<(u64, SourceLine)>>,
    damaged_at: Option<usize>,
}

impl JitLog {
    /// Reads the jitdump file of a process that began at `start`, by the monotonic clock.
    pub fn from_jitdump(dump: &[u8], start: u64) -> Self {
        let is_big = dump.starts_with(&MAGIC.to_be_bytes());
        let mut rest =
            Bytes::new(dump, if is_big { RunTimeEndian::Big } else { RunTimeEndian::Little });
        let mut parser = Parser::default();
        if parser.read_header(&mut rest, start).is_none() && !dump.is_empty() {
            return Self::new(Vec::new(), Some("its header is damaged".into()));
        }
        while !rest.is_empty() {
            let at = dump.len() - rest.len();
            let record = split_record(&mut rest).ok();
            if record.and_then(|(kind, time, body)| parser.read_record(kind, time, body)).is_none()
            {
                parser.damaged_at.get_or_insert(at);
            }
            if record.is_none() {
                break;
            }
        }
        let damage = parser.damaged_at.map(|at| format!("the record at byte {at} is damaged"));
        Self::new(parser.records, damage)
    }
}

/// The kind, the time and the body of the next record.
fn split_record<'a>(rest: &mut Bytes<'a>) -> gimli::Result<(u32, u64, Bytes<'a>)> {
    let (kind, size, time) = (rest.read_u32()?, rest.read_u32()?, rest.read_u64()?);
    Ok((kind, time, rest.split((size as usize).wrapping_sub(RECORD_HEADER))?))
}

fn words<const N: usize>(bytes: &mut Bytes) -> Option<[u64; N]> {
    let mut words = [0; N];
    words.iter_mut().try_for_each(|word| bytes.read_u64().map(|read| *word = read)).ok()?;
    Some(words)
}

fn text(bytes: &mut Bytes) -> Option<Arc<str>> {
    let text = bytes.read_null_terminated_slice().ok()?.to_string_lossy();
    Some(text.replace(char::is_control, " ").into())
}

impl Parser {
    fn read_header(&mut self, rest: &mut Bytes, start: u64) -> Option<()> {
        let mut field = || rest.read_u32().ok();
        let (magic, _version, size) = (field()?, field()?, field()?);
        let (_machine, padding, _pid) = (field()?, field()?, field()?);
        let [_time, flags] = words(rest)?;
        self.start = Some(start).filter(|_| flags & HAS_TICKS == 0);
        self.is_from_v8 = padding == V8_PADDING;
        rest.skip((size as usize).checked_sub(FILE_HEADER)?).ok().filter(|()| magic == MAGIC)
    }

    fn read_record(&mut self, kind: u32, time: u64, mut body: Bytes) -> Option<()> {
        // A time by some other clock tells nothing, so the record goes by its order alone.
        let is_believed = self.start.is_some_and(|start| start <= time);
        let written =
            When { nanoseconds: if is_believed { time } else { u64::MAX }, map_length: 0 };
        let (number, record) = match kind {
            CODE_LOAD => {
                let [_ids, _, start, size, number] = words(&mut body)?;
                let (code, name) = (start..start.checked_add(size)?, text(&mut body)?);
                let (lines, bytes) = (self.take_lines(start), body.get(..size as usize));
                let bytes = bytes.unwrap_or_default().into();
                (number, Record { code, name, lines, bytes, written, ..Record::default() })
            }
            CODE_MOVE => {
                let [_ids, _, _old_start, start, size, number] = words(&mut body)?;
                let old = self.records[*self.numbered.get(&number)?].clone();
                (number, Record { code: start..start.checked_add(size)?, written, ..old })
            }
            DEBUG_INFO => return self.read_lines(body),
            _ => return Some(()),
        };
        self.numbered.insert(number, self.records.len());
        self.records.push(record);
        Some(())
    }

    fn read_lines(&mut self, mut body: Bytes) -> Option<()> {
        let [start, count] = words(&mut body)?;
        let mut lines = Vec::<(u64, SourceLine)>::new();
        for _ in 0..count {
            let [address] = words(&mut body)?;
            let (line, _column) = (body.read_u32().ok()?, body.read_u32().ok()?);
            // This byte stands for the file of the line before.
            let (is_same, file) = (body.starts_with(&[0xff, 0]), text(&mut body)?);
            let before = lines.last().map(|(_, (before, _))| before);
            let file = before.filter(|before| is_same || **before == file).cloned().unwrap_or(file);
            lines.push((address.wrapping_sub(start), (file, line)));
        }
        lines.sort_by_key(|&(at, _)| at);
        self.lines.insert(start, lines);
        Some(())
    }

    fn take_lines(&mut self, start: u64) -> Arc<[(u64, SourceLine)]> {
        let lines = self.lines.remove(&start).unwrap_or_default();
        let shift = if self.is_from_v8 { V8_LINE_SHIFT } else { 0 };
        lines.into_iter().map(|(at, line)| (at.saturating_sub(shift), line)).collect()
    }
}

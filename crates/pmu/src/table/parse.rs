//! Reads the text form of the tables, which `data/README.md` describes.

use super::{
    ARM_CYCLE_COUNTER, FIRST_FIXED, GENERAL, Kind, NAMESPACES, Note, Row, Side, feature,
    itanium_unit, number, stem,
};
use alloc::{collections::BTreeMap, format, string::String, vec::Vec};

/// The lines that hold data, with their numbers.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

/// One line of `cpus.tsv`. Only the build script needs the family and the tables.
pub struct CpuLine<'a> {
    pub name: &'a str,
    #[cfg(not(compiled_tables))]
    pub family: &'a str,
    pub ids: &'a str,
    pub counters: u64,
    pub width: u8,
    pub features: u8,
    pub offcore_bits: u64,
    #[cfg(not(compiled_tables))]
    pub tables: &'a str,
    pub title: &'a str,
}

impl<'a> CpuLine<'a> {
    pub fn parse(line: &'a str) -> Result<Self, String> {
        let columns: Vec<_> =
            line.split('\t').map(|column| if column == "-" { "" } else { column }).collect();
        let [name, _family, ids, list, width, words, _tables, title] = columns[..] else {
            return Err("expected 8 columns".into());
        };
        let (mut features, mut offcore_bits) = (0, u64::MAX);
        for word in words.split_whitespace() {
            match word.split_once('=').unwrap_or((word, "")) {
                ("any-thread", "") => features |= feature::ANY_THREAD,
                ("transactions", "") => features |= feature::TRANSACTIONS,
                ("version-6", "") => features |= feature::VERSION_6,
                ("global-control", "") => features |= feature::GLOBAL_CONTROL,
                ("offcore", bits) => offcore_bits = fitting(bits)?,
                _ => return Err(format!("unknown feature `{word}`")),
            }
        }
        let (counters, width) = (counters(list, 0)?, fitting(width)?);
        Ok(CpuLine {
            name,
            #[cfg(not(compiled_tables))]
            family: _family,
            ids,
            counters,
            width,
            features,
            offcore_bits,
            #[cfg(not(compiled_tables))]
            tables: _tables,
            title,
        })
    }
}

/// The rows of one processor, gathered from one or more tables. The first use of a name wins.
pub struct Rows<'a> {
    cpu: &'a str,
    counters: u64,
    rows: Vec<Row<'a>>,
    by_name: BTreeMap<String, usize>,
}

impl<'a> Rows<'a> {
    pub fn new(cpu: &'a str, counters: u64) -> Self {
        Rows { cpu, counters, rows: Vec::new(), by_name: BTreeMap::new() }
    }

    /// Adds a row unless its name is taken, and returns the row that has the name.
    pub fn add(&mut self, row: Row<'a>) -> &mut Row<'a> {
        let index = *self.by_name.entry(row.name.to_ascii_uppercase()).or_insert(self.rows.len());
        if index == self.rows.len() {
            self.rows.push(row);
        }
        &mut self.rows[index]
    }

    pub fn get(&mut self, name: &str) -> Option<&mut Row<'a>> {
        self.by_name.get(&name.to_ascii_uppercase()).map(|&index| &mut self.rows[index])
    }

    /// Adds the lines of a table. An error starts with its line number.
    pub fn read(&mut self, text: &'a str) -> Result<(), String> {
        // The last event defined, and whether this processor has it.
        let mut parent = (Row::default(), false);
        for (number, line) in lines(text) {
            let mut columns = line.split('\t');
            let columns = core::array::from_fn(|_| columns.next().unwrap_or(""));
            self.read_line(columns, &mut parent)
                .map_err(|why| format!("{number}: {}: {why}", columns[0]))?;
        }
        Ok(())
    }

    fn read_line(
        &mut self,
        columns: [&'a str; 5],
        parent: &mut (Row<'a>, bool),
    ) -> Result<(), String> {
        let cpu = self.cpu;
        match columns {
            [name, "=", target, words, ""] => {
                // The target may be an event that only other processors of the table have.
                let Some(&mut target) = self.get(target) else { return Ok(()) };
                let mut alias = Row { name, kind: Kind::Alias, namespaces: 0, ..target };
                if apply(&mut alias, words, cpu)? {
                    self.add(alias).namespaces |= alias.namespaces;
                }
            }
            [name, "+", words, "", ""] => {
                apply(self.get(name).ok_or("there is no such event to amend")?, words, cpu)?;
            }
            [name, "^", umask, words, ""] => {
                let mut mask = Row { name, canonical: name, umask: fitting(umask)?, ..parent.0 };
                if apply(&mut mask, words, cpu)? && parent.1 {
                    self.add(mask);
                }
            }
            [name, code, umask, list, words] => {
                let mut event = Row {
                    name,
                    canonical: name,
                    code: fitting(code)?,
                    umask: fitting(umask)?,
                    field: u16::MAX,
                    counters: counters(list, self.counters)? & self.counters,
                    ..Row::default()
                };
                let here = apply(&mut event, words, cpu)? && event.counters != 0;
                *parent = (event, here);
                if here {
                    // An architectural event is defined before the model's list tells its errata.
                    let first = self.add(event);
                    first.errata =
                        if event.errata.is_empty() { first.errata } else { event.errata };
                }
            }
        }
        Ok(())
    }

    /// The finished rows, with one for each stem that is not an event itself.
    pub fn finish(mut self) -> Vec<Row<'a>> {
        let mut previous = "";
        for index in 0..self.rows.len() {
            let name = stem(self.rows[index].name);
            if name != previous {
                self.add(Row { name, canonical: name, kind: Kind::Stem, ..Row::default() });
            }
            previous = name;
        }
        self.rows
    }
}

fn fitting<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let value = number(text).ok_or_else(|| format!("`{text}` is not a number"))?;
    T::try_from(value).map_err(|_| format!("{text} is too wide for its field"))
}

/// Reads a list such as `0-3,fixed0`. `any` stands for the general counters among `all`.
fn counters(list: &str, all: u64) -> Result<u64, String> {
    let mut set = 0;
    for item in list.split_terminator(',') {
        let (first, last) = match (item, item.strip_prefix("fixed")) {
            ("any", _) => {
                set |= all & GENERAL;
                continue;
            }
            ("cycles", _) => (ARM_CYCLE_COUNTER, ARM_CYCLE_COUNTER),
            (_, fixed) => {
                let (range, base) = fixed.map_or((item, 0), |range| (range, FIRST_FIXED));
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                (base.saturating_add(fitting(first)?), base.saturating_add(fitting(last)?))
            }
        };
        if last >= 48 {
            return Err(format!("there is no counter `{item}`"));
        }
        set = (first..=last).fold(set, |set, counter| set | 1 << counter);
    }
    Ok(set)
}

/// Applies a line's attributes, and returns whether the line is meant for `cpu`.
fn apply(row: &mut Row, words: &str, cpu: &str) -> Result<bool, String> {
    let mut here = true;
    for word in words.split_terminator(' ') {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        let byte = || fitting::<u8>(value).map(u64::from);
        if let Some(side) = side(key) {
            (row.side, row.side_value) = (side, fitting(value)?);
            continue;
        }
        match key {
            "cpus" => here = value.split(',').any(|name| name == cpu),
            "umask" => row.umask = fitting(value)?,
            "value" => row.side_value = fitting(value)?,
            "field" => row.field = fitting(value)?,
            "combines" => row.combines = true,
            "own-name" => (row.canonical, row.description) = (row.name, ""),
            "unlisted" => row.kind = Kind::Alias,
            "note" => row.note = note(value)?,
            "errata" => row.errata = errata_warning(value),
            "in" => {
                for name in value.split(',') {
                    let bit = NAMESPACES.iter().position(|known| *known == name);
                    row.namespaces |=
                        1 << bit.ok_or_else(|| format!("unknown namespace `{name}`"))?;
                }
            }
            // Bits of the x86 event select.
            "edge" => row.preset |= 1 << 18,
            "any" => row.preset |= 1 << 21,
            "inv" => row.preset |= 1 << 23,
            "cmask" => row.preset |= byte()? << 24,
            "eq" => row.preset |= 1 << 36,
            "second" | "escr" => row.unit = fitting(value)?,
            // NetBurst, with the ESCR above the CCCR. Bit 4 of the ESCR turns tagging on.
            "select" => row.preset |= byte()? << 13,
            "tag" => row.preset |= (byte()? << 5 | 1 << 4) << 32,
            "linux" => row.linux_index = fitting::<u8>(value)? + 1,
            "linux-mask" => row.linux_mask = fitting(value)?,
            "l1d-set" => row.unit |= itanium_unit::L1D | fitting::<u16>(value)?,
            "l2-set" => row.unit |= itanium_unit::L2 | fitting::<u16>(value)?,
            "ozq-cancels" => row.unit |= itanium_unit::OZQ_CANCELS,
            _ => return Err(format!("unknown attribute `{word}`")),
        }
    }
    Ok(here)
}

/// The warning for ids that commas separate. Like the catalogue that it goes into, it is never freed.
pub fn errata_warning(ids: &str) -> &'static str {
    let errata = if ids.contains(',') { "errata" } else { "erratum" };
    format!("its count may be wrong: see the vendor's {errata} {}", ids.replace(',', ", ")).leak()
}

fn side(key: &str) -> Option<Side> {
    Some(match key {
        "offcore" => Side::Offcore,
        "offcore1" => Side::SecondOffcore,
        "off-module" => Side::OffModule,
        "ldlat" => Side::LoadLatency,
        "frontend" => Side::FrontEnd,
        "replay" => Side::Replay,
        "pmc10" => Side::InstructionAddress,
        "pmc11" => Side::DataAddress,
        "pmc12" => Side::BranchTrace,
        _ => return None,
    })
}

fn note(name: &str) -> Result<Note, String> {
    Ok(match name {
        "core2-only" => Note::Core2Only,
        "first-itanium" => Note::FirstItanium,
        "reserved" => Note::Reserved,
        "early-manual" => Note::EarlyManual,
        "unverified" => Note::Unverified,
        "selects-nothing" => Note::SelectsNothing,
        "misnamed" => Note::Misnamed,
        "libpfm4-only" => Note::Libpfm4Only,
        _ => return Err(format!("unknown note `{name}`")),
    })
}

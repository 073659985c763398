//! Compiles the text tables under `data/` into the form that the library searches in place.

extern crate alloc;

#[allow(unexpected_cfgs, reason = "`compiled_tables` is what this script tells the library")]
#[path = "src/table/mod.rs"]
mod table;

use std::collections::{BTreeMap, HashMap};
use std::{env, fs, path::Path};
use table::compile::Pool;
use table::parse::{CpuLine, Rows, errata_warning, lines};
use table::{Row, number, stem};

/// Where the parts of a table may be, in order of precedence.
const FOLDERS: [&str; 4] = ["events", "linux", "names", "libpfm4"];

/// The text of every table, by its path under `data/` without the extension.
type Files = BTreeMap<String, String>;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=data");
    println!("cargo::rustc-cfg=compiled_tables");
    println!("cargo::rustc-check-cfg=cfg(compiled_tables)");
    let files = read_files()?;
    let mut compiler = Compiler {
        files: &files,
        descriptions: descriptions(&files),
        pool: Pool::default(),
        index: Vec::new(),
    };

    let mut cpus = Vec::new();
    for file in ["cpus", "linux/cpus"] {
        for (number, line) in lines(&files[file]) {
            cpus.push(
                CpuLine::parse(line).map_err(|why| format!("data/{file}.tsv:{number}: {why}"))?,
            );
        }
    }
    let mut models = String::new();
    for cpu in cpus.iter().filter(|cpu| !cpu.name.contains('/')) {
        let prefix = format!("{}/", cpu.name);
        let core_types = cpus.iter().filter(|core| core.name.starts_with(&prefix));
        let core_types: Result<String, _> =
            core_types.map(|core| compiler.model(core, "")).collect();
        models += &compiler.model(cpu, &core_types?)?;
    }

    let out = env::var("OUT_DIR")?;
    let out = Path::new(&out);
    fs::write(out.join("models.rs"), format!("&[{models}]"))?;
    fs::write(out.join("presets.rs"), presets(&files)?)?;
    fs::write(out.join("strings"), compiler.pool.strings)?;
    fs::write(out.join("records"), compiler.pool.records)?;
    fs::write(out.join("index"), compiler.index)?;
    Ok(())
}

fn read_files() -> std::io::Result<Files> {
    let mut files = Files::new();
    for folder in FOLDERS.into_iter().chain(["descriptions", "presets", ""]) {
        for entry in fs::read_dir(Path::new("data").join(folder))? {
            if let Some(name) = entry?.file_name().to_string_lossy().strip_suffix(".tsv") {
                let key = format!("{folder}/{name}").trim_start_matches('/').to_owned();
                files.insert(key.clone(), fs::read_to_string(format!("data/{key}.tsv"))?);
            }
        }
    }
    Ok(files)
}

/// The Rust expression for the presets, each with its lines from every platform's table.
fn presets(files: &Files) -> Result<String, String> {
    let names: Vec<Vec<_>> =
        lines(&files["presets/names"]).map(|(_, line)| line.split('\t').collect()).collect();
    let mut rules = vec![String::new(); names.len()];
    let tables = files.keys().filter_map(|path| path.strip_prefix("presets/"));
    let tables = tables.filter(|table| !["names", "metrics", "linux", "common"].contains(table));
    for table in tables.chain(["common"]) {
        let mut cpus = "*";
        for (number, line) in lines(&files[&format!("presets/{table}")]) {
            let Some((preset, rule)) = line.split_once('\t') else {
                cpus = line.trim_matches(['[', ']']);
                continue;
            };
            let index = names.iter().position(|row| row[0] == preset);
            let index =
                index.ok_or(format!("data/presets/{table}.tsv:{number}: unknown preset"))?;
            rules[index] += &format!("{table}\t{cpus}\t{rule}\n");
        }
    }
    let preset = |(row, rules): (&Vec<&str>, String)| {
        let (name, others, description) = (row[0], row[1], row[2]);
        format!(
            "Preset {{ name: {name:?}, other_names: {others:?}, description: {description:?}, rules: {rules:?} }},\n"
        )
    };
    Ok(format!("&[{}]", names.iter().zip(rules).map(preset).collect::<String>()))
}

/// Descriptions by the name of their file, then by the event's name in upper case.
type Descriptions<'a> = BTreeMap<&'a str, HashMap<String, &'a str>>;

fn descriptions(files: &Files) -> Descriptions<'_> {
    let by_event = |text| {
        let pairs = lines(text).skip(1).filter_map(|(_, line)| line.split_once('\t'));
        pairs.map(|(event, description)| (event.to_ascii_uppercase(), description)).collect()
    };
    files
        .iter()
        .filter_map(|(path, text)| Some((path.strip_prefix("descriptions/")?, by_event(text))))
        .collect()
}

struct Compiler<'a> {
    files: &'a Files,
    descriptions: Descriptions<'a>,
    pool: Pool<'a>,
    index: Vec<u8>,
}

impl<'a> Compiler<'a> {
    /// Compiles a processor's catalogue, and returns the Rust expression for its `Model`.
    fn model(&mut self, cpu: &CpuLine<'a>, core_types: &str) -> Result<String, String> {
        let mut rows = Rows::new(cpu.name, cpu.counters);
        for folder in FOLDERS {
            for table in cpu.tables.split_whitespace() {
                if let Some(text) = self.files.get(&format!("{folder}/{table}")) {
                    rows.read(text).map_err(|why| format!("data/{folder}/{table}.tsv:{why}"))?;
                }
            }
        }
        let mut rows = rows.finish();
        self.describe(cpu, &mut rows);
        self.add_errata(cpu, &mut rows)?;

        let index = self.pool.add(&rows)?;
        let [list, slots] = [index.list, index.slots].map(|bytes| {
            let start = self.index.len();
            self.index.extend(bytes);
            format!("{start}..{}", self.index.len())
        });
        let other_names =
            lines(&self.files["other-names"]).filter_map(|(_, line)| line.split_once('\t'));
        let other_names: String =
            other_names.filter(|(name, _)| *name == cpu.name).map(|(_, names)| names).collect();
        let CpuLine { name, family, ids, counters, width, features, offcore_bits, title, .. } = cpu;
        Ok(format!(
            "Model {{ name: {name:?}, other_names: {other_names:?}, title: {title:?}, ids: {ids:?}, \
             family: Family::{family}, counters: {counters:#x}, width: {width}, features: {features}, \
             offcore_bits: {offcore_bits:#x}, core_types: &[{core_types}], \
             catalog: Catalog {{ pool: &POOL, list: {list}, slots: {slots} }} }},\n"
        ))
    }

    /// The errata that hold for every event with some code.
    fn add_errata(&self, cpu: &CpuLine, rows: &mut [Row]) -> Result<(), String> {
        for (position, line) in lines(&self.files["errata"]) {
            let fault =
                || format!("data/errata.tsv:{position}: expected processors, ids and codes");
            let [cpus, ids, codes] = line.split('\t').collect::<Vec<_>>()[..] else {
                return Err(fault());
            };
            let codes: Vec<_> =
                codes.split(' ').map(number).collect::<Option<_>>().ok_or_else(fault)?;
            if cpus.split(' ').any(|name| name == cpu.name) {
                let warning = errata_warning(ids);
                for row in rows.iter_mut().filter(|row| codes.contains(&row.code.into())) {
                    row.errata = if row.errata.is_empty() { warning } else { row.errata };
                }
            }
        }
        Ok(())
    }

    /// A table's descriptions come first, then those for its whole family, such as `intel-*.tsv`.
    fn describe(&self, cpu: &CpuLine, rows: &mut [Row<'a>]) {
        let family = format!("{}-", cpu.family.to_ascii_lowercase());
        let files = cpu
            .tables
            .split_whitespace()
            .flat_map(|table| [table, table.split('-').next().unwrap_or(table)]);
        let own = files.filter_map(|file| self.descriptions.get(file));
        let shared = self.descriptions.iter().filter(|(file, _)| file.starts_with(&family));
        let sources: Vec<_> = own.chain(shared.map(|(_, events)| events)).collect();
        for row in rows {
            let name = row.canonical.to_ascii_uppercase();
            let find = |name| sources.iter().find_map(|events| events.get(name).copied());
            row.description = find(name.as_str()).or_else(|| find(stem(&name))).unwrap_or("");
        }
    }
}

//! A program that is built for one trial, and the frames at each byte of its code.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;

use hwtally_profile::{Detail, Symbols};
use object::{Object, ObjectSection};
use tempfile::TempDir;

use super::Skip;

/// The name and the line of each function, outermost first.
pub type Chain = Vec<(String, Option<(String, u32)>)>;

pub struct Program(TempDir);

impl Program {
    /// `script` finds the samples in its folder, and makes `program` there.
    pub fn build(script: &str) -> Result<Self, Skip> {
        let program = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        fs::write(program.path("sample.c"), include_str!("sample.c")).unwrap();
        fs::write(program.path("sample.cpp"), include_str!("sample.cpp")).unwrap();
        program.run(script)?;
        Ok(program)
    }

    pub fn of_c(flags: &str) -> Result<Self, Skip> {
        Self::build(&format!("gcc -O2 {flags} sample.c -o program"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The output of a script that must succeed, unless a tool is missing.
    pub fn run(&self, script: &str) -> Result<String, Skip> {
        let output =
            Command::new("sh").args(["-ec", script]).current_dir(&self.0).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        if output.status.code() == Some(127) {
            return Err(Skip(errors.trim().into()));
        }
        assert!(output.status.success(), "{script}: {errors}");
        Ok(String::from_utf8(output.stdout).unwrap())
    }

    pub fn read(&self) -> Option<Symbols> {
        let path = self.path("program");
        Symbols::read(File::open(&path).unwrap(), &path, Detail::Inlined)
    }

    /// The offsets of a section, and its address.
    pub fn section(&self, name: &str) -> (Range<u64>, u64) {
        let bytes = fs::read(self.path("program")).unwrap();
        let elf = object::File::parse(&*bytes).unwrap();
        let section = elf.section_by_name(name).unwrap_or_else(|| panic!("there is no {name}"));
        let (offset, size) = section.file_range().unwrap();
        (offset..offset + size, section.address())
    }

    /// What `nm` says are the offsets of the functions that have a size.
    pub fn functions(&self) -> Result<BTreeMap<String, Range<u64>>, Skip> {
        let (text, address) = self.section(".text");
        let function = |line: &str| {
            let [start, size, "t" | "T", name] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let [start, size] = [start, size].map(|hex| u64::from_str_radix(hex, 16).unwrap());
            let start = (start + text.start).checked_sub(address).filter(|at| text.contains(at))?;
            Some((name.into(), start..start + size))
        };
        Ok(self.run("nm -S program")?.lines().filter_map(function).collect())
    }

    /// What hwtally finds at each offset of `.text` that has a function, and no fault.
    pub fn chains(&self) -> BTreeMap<u64, Chain> {
        let symbols = self.read().unwrap();
        let chains = self.section(".text").0.filter_map(|at| Some((at, chain(&symbols, at)?)));
        let chains = chains.collect();
        assert_eq!(symbols.faults(), [""; 0]);
        chains
    }

    /// What `addr2line` finds at each offset of a function with lines.
    pub fn chains_by_binutils(&self) -> Result<BTreeMap<u64, Chain>, Skip> {
        let (text, address) = self.section(".text");
        let offsets: Vec<_> = self.functions()?.into_values().flatten().collect();
        let addresses = offsets.iter().map(|at| format!("{:x}\n", at - text.start + address));
        fs::write(self.path("addresses"), addresses.collect::<String>()).unwrap();
        let answers = self.run("addr2line -afi -e program <addresses")?;
        let frame = |pair: &[&str]| {
            let (file, line) = pair[1].split(" (").next().unwrap().rsplit_once(':').unwrap();
            let line = line.parse().ok().filter(|&line| line != 0).map(|line| (file.into(), line));
            (pair[0].split('.').next().unwrap().into(), line)
        };
        let chain = |answer: &str| -> Chain {
            answer.lines().skip(1).collect::<Vec<_>>().chunks(2).rev().map(frame).collect()
        };
        let chains = offsets.into_iter().zip(answers[2..].split("\n0x").map(chain));
        Ok(chains.filter(|(_, chain)| chain[0].1.is_some()).collect())
    }
}

pub fn chain(symbols: &Symbols, offset: u64) -> Option<Chain> {
    let location = symbols.locate(offset);
    let inlined = location.inlined.iter().map(|call| call.name.to_string());
    let names = [symbols.name(location.symbol?)].into_iter().chain(inlined);
    let lines = location.inlined.iter().map(|call| &call.call).chain([&location.line]);
    let lines = lines.map(|line| line.as_ref().map(|(file, line)| (file.to_string(), *line)));
    Some(names.zip(lines).collect())
}

//! The stock programs' inputs, made from a fixed seed.

use std::fs;
use std::path::Path;

use fastrand::Rng;

use crate::measure::{Result, output};

/// The inputs are written again when this changes.
pub const SOURCE: &str = include_str!("inputs.rs");

pub fn write(folder: &Path) -> Result<()> {
    let random = &mut Rng::with_seed(1);
    let text = prose(random, 16_000_000);
    for kilobytes in [500, 1000, 2000, 4000, 16000] {
        fs::write(folder.join(format!("text-{kilobytes}k")), &text[..kilobytes * 1000])?;
    }
    let script = "gzip -1nc text-16000k >text.gz && bzip2 -c text-2000k >text.bz2 &&
        xz -T1 -1c text-4000k >text.xz";
    output(folder, &["sh", "-c", script])?;

    let old: Vec<&str> = text.split_inclusive('\n').take(45_000).collect();
    let [mine, yours] = [(); 2].map(|()| {
        let mut lines = old.clone();
        for _ in 0..1000 {
            lines.swap(random.usize(..old.len()), random.usize(..old.len()));
        }
        lines.concat()
    });
    for (name, contents) in [
        ("old", old.concat()),
        ("mine", mine),
        ("yours", yours),
        ("sales.json", sales(random, 11_000)),
        ("unit.c", (0..4).map(|index| c_function(random, index)).collect()),
        ("unit.s", (0..4000).map(|index| assembly_function(random, index)).collect()),
        ("pi.bc", "scale = 600; 4 * a(1)\nquit\n".into()),
    ] {
        fs::write(folder.join(name), contents)?;
    }
    Ok(())
}

/// Lines of words whose frequencies follow Zipf's law, with some numbers.
fn prose(random: &mut Rng, length: usize) -> String {
    const LETTERS: &[u8] = b"eeeeetttaaaooiiinnnsshhrrdlucmfwypgbvk";
    const WORDS: usize = 1 << 14;
    let word = |rank: usize| -> String {
        let letters = 2 + random.usize(..=(rank + 1).ilog2() as usize * 2 / 3);
        (0..letters).map(|_| char::from(LETTERS[random.usize(..LETTERS.len())])).collect()
    };
    let words: Vec<String> = (0..WORDS).map(word).collect();
    let mut text = String::new();
    while text.len() < length {
        for _ in 0..random.u32(3..14) {
            let octave = 1 << random.u32(..WORDS.ilog2());
            match random.u32(..20) {
                0 => text += &format!("{},", random.u32(..10_000)),
                _ => text += &words[random.usize(octave..2 * octave)],
            }
            text.push(' ');
        }
        text.pop();
        text += ".\n";
    }
    text
}

fn sales(random: &mut Rng, count: usize) -> String {
    let sale = |id| {
        let (shop, amount) = (format!("shop {}", random.u32(..500)), random.u32(..10_000));
        serde_json::json!({ "amount": amount, "id": id, "shop": shop })
    };
    (0..count).map(sale).collect::<serde_json::Value>().to_string()
}

fn c_function(random: &mut Rng, index: usize) -> String {
    let statement = |_| {
        let (a, b) = (random.u32(2..100), random.u32(1..8));
        match random.u32(..4) {
            0 => format!("for (int i = {b}; i < n; i++) sum += v[i] * {a} ^ v[i - {b}];\n"),
            1 => format!("if (sum > v[{a}]) sum -= v[{b}] / {a}; else v[{a}] = sum;\n"),
            2 => format!("while (n > {a} && v[n] != sum) v[n--] >>= {b};\n"),
            _ => format!("sum = sum % {a} ? report(sum, {b}) : sum + n;\n"),
        }
    };
    let body: String = (0..10).map(statement).collect();
    let head = format!("int report(int, int);\nint f{index}(int *v, int n)");
    format!("{head} {{\nint sum = 0;\n{body}return sum;\n}}\n")
}

fn assembly_function(random: &mut Rng, index: usize) -> String {
    const REGISTERS: [&str; 6] = ["rax", "rcx", "rdx", "rsi", "rdi", "r8"];
    let instruction = |_| {
        let [a, b] = [(); 2].map(|()| REGISTERS[random.usize(..REGISTERS.len())]);
        let offset = 8 * random.u32(..40);
        match random.u32(..6) {
            0 => format!("\taddq %{a}, %{b}\n"),
            1 => format!("\tleaq {offset}(%{a},%{b},4), %{a}\n"),
            2 => format!("\tcmpq ${offset}, %{a}\n\tjne .L{index}\n"),
            3 => format!("\tcall f{}\n", random.usize(..=index)),
            _ => format!("\tmovq {offset}(%{a}), %{b}\n"),
        }
    };
    let body: String = (0..20).map(instruction).collect();
    format!("\t.globl f{index}\nf{index}:\n{body}.L{index}:\n\tret\n")
}

//! The text of source lines, from files that may be gone.

use std::collections::HashMap;
use std::fs;

/// A larger file is no source that a person wrote.
const LARGEST: u64 = 16 << 20;
/// The most characters that are shown of a line.
const WIDEST: usize = 60;

#[derive(Default)]
pub struct Sources(HashMap<String, Option<String>>);

impl Sources {
    /// The start of a line, which counts from 1. Empty if it cannot be read.
    pub fn line(&mut self, file: &str, line: u32) -> String {
        let text = self.0.entry(file.into()).or_insert_with(|| {
            fs::metadata(file).ok().filter(|about| about.is_file() && about.len() <= LARGEST)?;
            let bytes = fs::read(file).ok()?;
            Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
        });
        let line = text.as_ref().and_then(|text| text.lines().nth((line as usize).checked_sub(1)?));
        let line = line.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
        match line.char_indices().nth(WIDEST) {
            Some((end, _)) => format!("{}…", &line[..end]),
            None => line,
        }
    }
}

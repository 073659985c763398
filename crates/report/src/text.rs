//! Text for terminals: safe names, grouped digits and aligned columns.

use std::borrow::Cow;
use std::fmt;

use unicode_width::UnicodeWidthStr;

/// Escapes control characters, so that a user's text cannot break a line or drive the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if c.is_control() {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// Keeps a spreadsheet from running text as a formula, by the usual leading apostrophe.
pub fn inert(cell: &str) -> String {
    let is_formula =
        cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err();
    if is_formula { format!("'{cell}") } else { cell.to_owned() }
}

/// Text for HTML or XML, as content or as a quoted attribute. XML has no way to hold a control
/// character, so those are spelled out.
pub fn markup(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        match c {
            '&' | '<' | '>' | '"' | '\'' => escaped += &format!("&#{};", u32::from(c)),
            '\u{fffe}' | '\u{ffff}' => escaped.extend(c.escape_unicode()),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// The system's words for an error, without its number.
pub fn in_words(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_lowercase()
}

/// The text of a file in UTF-8 or, after a byte-order mark, UTF-16.
///
/// # Errors
/// The number of the first line that is in neither.
#[cfg(feature = "saved")]
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, usize> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, true) => {
            Err(text.split('\n').take_while(|line| !line.contains('\u{fffd}')).count() + 1)
        }
        (text, _, false) => Ok(text),
    }
}

/// The text of a file in UTF-8, with or without a byte-order mark. UTF-16 needs the feature `saved`.
///
/// # Errors
/// The number of the first line that is not UTF-8.
#[cfg(not(feature = "saved"))]
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, usize> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let line = |at: usize| bytes[..at].split(|&byte| byte == b'\n').count();
    str::from_utf8(bytes).map(Cow::from).map_err(|error| line(error.valid_up_to()))
}

/// Puts commas between the thousands of a printed number, whatever the locale.
pub fn grouped(number: impl fmt::Display) -> String {
    let mut text = number.to_string();
    let first_digit = usize::from(text.starts_with(['-', '+']));
    let mut position = text.find('.').unwrap_or(text.len());
    while position > first_digit + 3 {
        position -= 3;
        text.insert(position, ',');
    }
    text
}

/// Which side of its column a cell keeps to.
#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    /// For words.
    Left,
    /// For numbers.
    Right,
    /// For a unit: on the left, one space from the number before it.
    Unit,
}

/// Rows of cells, printed in columns. A column with no text takes no room.
///
/// ```
/// use hwtally_report::text::{Align, Columns};
///
/// let mut columns = Columns::new([Align::Left, Align::Right]);
/// columns.row(["cycles", "1,200"]);
/// columns.row(["ipc", "2"]);
/// assert_eq!(columns.to_string(), "  cycles  1,200\n  ipc         2\n");
/// ```
pub struct Columns {
    aligns: Vec<Align>,
    rows: Vec<Vec<String>>,
}

impl Columns {
    /// One huge cell must not pad every other row to its width.
    const WIDEST_PADDING: usize = 64;

    /// An empty table with these columns.
    pub fn new(aligns: impl IntoIterator<Item = Align>) -> Self {
        Self { aligns: aligns.into_iter().collect(), rows: Vec::new() }
    }

    /// Adds a row; it may be shorter than the others.
    pub fn row(&mut self, cells: impl IntoIterator<Item: AsRef<str>>) {
        let cells = cells.into_iter().map(|cell| printable(cell.as_ref()).into_owned());
        self.rows.push(cells.collect());
    }
}

impl fmt::Display for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| {
            let cells = self.rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| cell.width().min(Self::WIDEST_PADDING)).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..self.aligns.len()).map(width).collect();
        for row in &self.rows {
            let mut line = String::new();
            for ((cell, align), width) in row.iter().zip(&self.aligns).zip(&widths) {
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                match align {
                    _ if *width == 0 => {}
                    Align::Left => line.extend(["  ", cell, &padding]),
                    Align::Unit => line.extend([" ", cell, &padding]),
                    Align::Right => line.extend(["  ", &padding, cell]),
                }
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_grouped() {
        assert_eq!(grouped(999), "999");
        assert_eq!(grouped(1_843_211), "1,843,211");
        assert_eq!(grouped("-123456.7891"), "-123,456.7891");
    }

    #[test]
    #[cfg(feature = "saved")]
    fn text_is_decoded_by_its_mark_and_a_bad_line_is_named() {
        let text = "a\n計数 \u{1f600}\n";
        let marked = format!("\u{feff}{text}");
        let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect();
        let files: [Vec<u8>; 4] =
            [text.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)];
        for bytes in files {
            assert_eq!(decode(&bytes).as_deref(), Ok(text));
            // The cut goes through the last character but one.
            assert_eq!(decode(&bytes[..bytes.len() - 3]), Err(2));
        }
    }

    #[test]
    fn columns_align_wide_characters_and_escape_controls() {
        let mut columns = Columns::new([Align::Left, Align::Left, Align::Right]);
        columns.row(["計数", "", "1"]);
        columns.row(["a\n\x1b", "", "22"]);
        assert_eq!(columns.to_string(), "  計数        1\n  a\\n\\u{1b}  22\n");
    }
}

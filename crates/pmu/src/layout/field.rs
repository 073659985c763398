//! Puts values in the fields of a register, and takes them out. A field is the set of its bits.

use crate::table::number;
use crate::{Error, ErrorKind, Event};
use alloc::format;

/// Bits `high` down to `low`, as the manuals write a field.
pub const fn bits(high: u32, low: u32) -> u64 {
    (u64::MAX >> (63 - high)) & (u64::MAX << low)
}

/// The runs of adjacent bits in a field, lowest first, as position and width.
fn runs(mut field: u64) -> impl Iterator<Item = (u32, u32)> {
    core::iter::from_fn(move || {
        let low = (field != 0).then(|| field.trailing_zeros())?;
        let width = (field >> low).trailing_ones();
        field &= !bits(low + width - 1, low);
        Some((low, width))
    })
}

/// Spreads a value over the bits of a field. `None` if it does not fit.
pub fn deposit(mut value: u64, field: u64) -> Option<u64> {
    let mut placed = 0;
    for (low, width) in runs(field) {
        placed |= (value & bits(width - 1, 0)) << low;
        value = value.unbounded_shr(width);
    }
    (value == 0).then_some(placed)
}

/// The inverse of [`deposit`].
pub fn extract(register: u64, field: u64) -> u64 {
    let gather = |(value, at), (low, width)| {
        (value | (register >> low & bits(width - 1, 0)) << at, at + width)
    };
    runs(field).fold((0, 0), gather).0
}

/// Reads a value and puts it in its field.
pub fn field_value(what: &str, text: &str, field: u64) -> Result<u64, Error> {
    number(text).and_then(|value| deposit(value, field)).ok_or_else(|| {
        let digits = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
        let message =
            if digits.0.is_empty() || !digits.0.chars().all(|digit| digit.is_digit(digits.1)) {
                format!("{what} needs a number, not `{text}`")
            } else if field == 0 {
                format!("{what} cannot be {text}: this processor has no such field")
            } else {
                let most = u64::MAX >> (64 - field.count_ones());
                format!("{text} is too wide for {what}, which is at most {most} ({most:#x})")
            };
        Error::new(ErrorKind::BadValue, message)
    })
}

/// The error for a modifier that would change what the event's name has set.
pub fn contradiction(event: &Event, modifier: &str) -> Error {
    let message = format!(
        "`{}`: the name {} already sets `{modifier}` to another value",
        event.text, event.row.name
    );
    Error::new(ErrorKind::BadModifier, message)
        .with_help("give the event by its code to choose freely")
}

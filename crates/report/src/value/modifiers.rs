//! The modifiers that end the name of a value, such as `:u`.

use super::Scope;

/// The scope that modifier letters demand, or `None` if they are not modifiers. perf's `p` asks
/// for precise samples, and changes no count.
pub fn scope_of(letters: &str) -> Option<Option<Scope>> {
    let scope = match (letters.contains('u'), letters.contains('k')) {
        (true, true) => Some(Scope::All),
        (true, false) => Some(Scope::User),
        (false, true) => Some(Scope::Kernel),
        (false, false) => None,
    };
    letters.chars().all(|letter| "ukpP".contains(letter)).then_some(scope)
}

/// Splits off `:u`, `:uk` or `:u:k`.
pub fn without_modifiers(text: &str) -> (&str, Option<Scope>) {
    let mut name = text;
    while let Some((head, letters)) = name.rsplit_once(':')
        && !letters.is_empty()
        && scope_of(letters).is_some()
    {
        name = head;
    }
    (name, scope_of(&text[name.len()..].replace(':', "")).flatten())
}

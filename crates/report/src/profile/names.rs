//! Functions' names as people type and read them: without parameters, generics or path.

use std::borrow::Cow;
use std::fmt;

/// A longer name is shortened for a table.
const LONGEST: usize = 60;
/// What compilers add to the name of a part or a special copy of a function. OpenMP's threads run such parts.
#[rustfmt::skip]
const CLONES: [&str; 9] = [
    ".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", "@", "._omp_fn.",
    ".omp_outlined",
];
/// What GNU Fortran puts between a module and its procedure.
const IN_MODULE: &str = "_MOD_";

/// Whether a user who typed `typed` may mean `function`: it is the whole name, or the name without
/// its parameters, its generics or the start of its path.
///
/// ```
/// use hwtally_report::profile::names::is_named;
///
/// let function = "int shape::area<float>(int, double) const";
/// assert!([function, "shape::area", "area"].iter().all(|typed| is_named(function, typed)));
/// assert!(!is_named(function, "rea") && !is_named(function, "shape"));
/// assert!(is_named("Tree.walk", "walk"));
/// ```
pub fn is_named(function: &str, typed: &str) -> bool {
    let ends = |name: &str| {
        let path = name.strip_suffix(typed);
        path.is_some_and(|it| {
            it.is_empty() || it.ends_with([':', '.', '/']) || it.ends_with(IN_MODULE)
        })
    };
    // Most names are turned away here, before they are taken apart.
    function.contains(word_of(typed))
        && !typed.is_empty()
        && (function == typed
            || typed.contains(['(', '<']) && ends(function)
            || ends(&bare(function))
            || shortened(function) == typed)
}

/// An identifier that is in every name which `typed` [may mean](is_named), or else nothing.
///
/// ```
/// assert_eq!(hwtally_report::profile::names::word_of("shape::area"), "shape");
/// ```
pub fn word_of(typed: &str) -> &str {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    typed.split(|c| !is_word(c)).find(|word| !word.is_empty()).unwrap_or_default()
}

/// A name for a table. A long one loses its return type, parameters and generics, and then its start.
///
/// ```
/// use hwtally_report::profile::names::shortened;
///
/// let long = "void std::vector<std::string, std::allocator<std::string> >::push_back(std::string&&)";
/// assert_eq!(shortened(long), "std::vector<…>::push_back(…)");
/// assert_eq!(shortened("shape::area(int, double)"), "shape::area(int, double)");
/// ```
pub fn shortened(function: &str) -> Cow<'_, str> {
    if function.len() <= LONGEST {
        return function.into();
    }
    let short = outline(function, "…");
    let excess = short.chars().count().saturating_sub(LONGEST);
    if excess == 0 {
        return short.into();
    }
    let end: String = short.chars().skip(excess + 1).collect();
    format!("…{}", end.find("::").map_or(&*end, |at| &end[at..])).into()
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The name with its path and nothing else.
pub(super) fn bare(function: &str) -> String {
    let mut name = outline(function, "");
    name.truncate(CLONES.iter().filter_map(|clone| name.find(clone)).min().unwrap_or(name.len()));
    // GCC numbers a function that lies within another.
    let is_number = |end: &str| end.parse::<u32>().is_ok();
    let nested = name.rsplit_once('.').filter(|(_, end)| is_number(end));
    name.truncate(nested.map_or(name.len(), |(start, _)| start.len()));
    name
}

/// The name without its return type and tags. Parameters and generics become `filler` between their
/// brackets, or go altogether if that is empty.
fn outline(function: &str, filler: &str) -> String {
    const NOISE: [&str; 7] =
        ["(anonymous namespace)::", " const", " volatile", " &&", " &", " noexcept", " mutable"];
    if function.starts_with(['(', '[']) && !function.starts_with(NOISE[0]) {
        return function.into();
    }
    let (mut name, mut rest, mut is_operator) = (String::new(), function, false);
    let has_parameters = function.contains('(');
    while let Some(next) = rest.chars().next() {
        let mut length = next.len_utf8();
        let is_whole = |noise: &&&str| {
            let after = rest.strip_prefix(**noise);
            after.is_some_and(|after| {
                noise.ends_with(':') || !after.starts_with(char::is_alphanumeric)
            })
        };
        if let Some(noise) = NOISE.iter().find(is_whole) {
            rest = &rest[noise.len()..];
            continue;
        }
        match next {
            _ if name.ends_with("operator")
                && !is_operator
                && !next.is_alphanumeric()
                && next != ':'
                && next != '_' =>
            {
                let symbols =
                    rest.len() - rest.trim_start_matches(|c| "<>=-+*/%&|^!~,[]".contains(c)).len();
                length = if rest.starts_with("()") { 2 } else { symbols };
                name += &rest[..length];
                is_operator = true;
            }
            // Rust's `<Type as Trait>::method` goes by the type.
            '<' if name.is_empty() => {
                let kind = rest[1..]
                    .trim_start_matches(['<', '&', '*'])
                    .trim_start_matches("mut ")
                    .trim_start_matches("dyn ");
                name += kind.split(['<', '>', ' ']).next().unwrap_or(kind);
                length = bracketed(rest);
            }
            // Go's `main.(*Server).Serve`.
            '(' if name.ends_with('.') => {
                length = bracketed(rest);
                name += rest[..length].trim_matches(['(', '*', ')']);
            }
            '<' | '(' => {
                length = bracketed(rest);
                name.truncate(name.trim_end_matches([':', ' ']).len());
                if !filler.is_empty() {
                    let within = if length > 2 { filler } else { "" };
                    name.extend([&rest[..1], within, if next == '<' { ">" } else { ")" }]);
                }
            }
            _ if rest.starts_with("[abi:") || rest.starts_with(" [clone ") => {
                length = rest.find(']').map_or(rest.len(), |end| end + 1);
            }
            ' ' if has_parameters && !is_operator && !name.contains('{') => name.clear(),
            _ => name.push(next),
        }
        rest = &rest[length..];
    }
    name
}

/// The length of the brackets with which `text` begins, and of all within them.
fn bracketed(text: &str) -> usize {
    let (open, close) = if text.starts_with('<') { ('<', '>') } else { ('(', ')') };
    let mut depth = 0;
    let end = text.char_indices().find(|&(at, c)| {
        depth += i32::from(c == open) - i32::from(c == close && !text[..at].ends_with('-'));
        depth == 0
    });
    end.map_or(text.len(), |(at, _)| at + 1)
}

/// The name by which two builds know a function. Code with no symbol goes by its address, which
/// another build does not share, so all such code is one.
///
/// ```
/// use hwtally_report::profile::names::across_builds;
///
/// assert_eq!(["0x1a2b0 (no symbol)", "main"].map(across_builds), ["(no symbol)", "main"]);
/// ```
pub fn across_builds(function: &str) -> &str {
    function.strip_prefix("0x").and_then(|rest| rest.split_once(' ')).map_or(function, |it| it.1)
}

/// A name that no function has, and those that it most resembles.
///
/// ```
/// use hwtally_report::profile::names::NoMatch;
///
/// let error = NoMatch::new("prase", ["main", "app::parse(char const*)"]);
/// assert_eq!(error.to_string(), "no function is named `prase`");
/// assert_eq!(error.help(), "the nearest names are `app::parse`");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoMatch {
    typed: String,
    nearest: Vec<String>,
}

impl NoMatch {
    const MOST: usize = 5;

    /// The error for `typed`, which [names](is_named) none of `functions`.
    pub fn new(typed: &str, functions: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let last = |name: &str| name.rsplit([':', '.']).next().unwrap_or(name).to_lowercase();
        let wanted = last(&bare(typed));
        let rank = |name: String| {
            let own = last(&name);
            let distance = strsim::osa_distance(&wanted, &own);
            // A part of a name is as near as two slips of the finger.
            let is_part = wanted.len() > 2 && own.contains(&wanted);
            (if is_part { distance.min(2) } else { distance }, name.len(), name)
        };
        let names = functions.into_iter().map(|name| bare(name.as_ref()));
        let mut ranked: Vec<_> = names.filter(|name| !name.is_empty()).map(rank).collect();
        ranked.sort_unstable();
        ranked.dedup();
        let farthest = ranked.first().map_or(0, |(least, ..)| least + 1);
        let near = ranked.into_iter().take(Self::MOST).filter(|(far, ..)| *far <= farthest);
        Self { typed: typed.into(), nearest: near.map(|(.., name)| name).collect() }
    }

    /// What to type instead.
    pub fn help(&self) -> String {
        let names: Vec<_> = self.nearest.iter().map(|name| format!("`{name}`")).collect();
        match names.is_empty() {
            true => "no function is known at all; keep the program's symbols".into(),
            false => format!("the nearest names are {}", names.join(", ")),
        }
    }
}

impl fmt::Display for NoMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no function is named `{}`", self.typed)
    }
}

impl std::error::Error for NoMatch {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_s_names_are_bared() {
        for (whole, expected) in [
            ("main", "main"),
            ("fill.constprop.0.isra.0", "fill"),
            ("valid(std::basic_string<char, std::allocator<char> > const&)", "valid"),
            ("std::pair<int, int> const& a::b<int>(int) const &", "a::b"),
            ("char const* (anonymous namespace)::name[abi:cxx11](int) [clone .cold]", "name"),
            ("std::ostream& std::operator<< <char>(std::ostream&, char)", "std::operator<<"),
            ("Less::operator()(int, int) const", "Less::operator()"),
            ("Iter::operator->() const", "Iter::operator->"),
            ("operator new(unsigned long)", "operator new"),
            ("operator_table(int)", "operator_table"),
            ("f(int) const::{lambda(int)#1}::operator()(int) const", "f::{lambda#1}::operator()"),
            ("<alloc::vec::Vec<T, A> as core::ops::Drop>::drop", "alloc::vec::Vec::drop"),
            ("<&mut app::Lexer>::next::<fn() -> u8>", "app::Lexer::next"),
            ("core::str::<impl str>::trim", "core::str::trim"),
            ("app::dups::{closure#0}", "app::dups::{closure#0}"),
            ("net/http.(*Server).Serve", "net/http.Server.Serve"),
            ("int App.fib(int)", "App.fib"),
            ("(PLT)", "(PLT)"),
            ("triad.0._omp_fn.0", "triad"),
            ("triad.omp_outlined.3", "triad"),
        ] {
            assert_eq!(bare(whole), expected);
            for typed in [whole, expected, &shortened(whole)] {
                assert!(is_named(whole, typed), "{typed} for {whole}");
            }
        }
    }

    #[test]
    fn a_procedure_of_a_fortran_module_goes_by_its_own_name() {
        let named = |typed| is_named("__solver_MOD_do_step._omp_fn.1", typed);
        assert_eq!(["do_step", "__solver_MOD_do_step", "step"].map(named), [true, true, false]);
    }

    #[test]
    fn a_part_of_a_word_or_a_parameter_is_no_name() {
        for typed in ["", "alid", "val", "string", "std::string", "cold"] {
            assert!(!is_named("app::valid(std::string) [clone .cold]", typed), "{typed}");
        }
    }

    #[test]
    fn any_text_is_shortened_to_the_limit() {
        let pieces = ["<", ">", "(", ")", "::", " ", "operator", "計", ".", "[abi:"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let name: String =
                (0..random.usize(..60)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(shortened(&name).chars().count() <= LONGEST, "{name}");
            assert!(name.is_empty() || is_named(&name, &name), "{name}");
            NoMatch::new(&name, [&name]);
        }
    }
}

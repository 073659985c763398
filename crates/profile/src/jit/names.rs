//! From a JIT's name for some code to the function of the program. All its tiers are one.

use std::sync::Arc;

use crate::SourceLine;
use crate::demangle::demangle;

/// A function that a JIT has compiled, or has made a trampoline for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JitFunction {
    /// Without the tier and the place that the JIT put into it.
    pub name: Arc<str>,
    /// The script that holds it.
    pub script: Option<Arc<str>>,
    /// That of the code, or else that on which the function begins.
    pub line: Option<SourceLine>,
}

/// What V8 puts before a function of a script, in one version or another.
const V8_KINDS: [&str; 6] =
    ["JS", "Eval", "Script", "Function", "LazyCompile", "InterpretedFunction"];

impl JitFunction {
    pub(super) fn named(name: &str) -> Self {
        let known = [Self::of_v8, Self::of_python, Self::of_luajit, Self::of_php, Self::of_dotnet];
        known.iter().find_map(|parse| parse(name)).unwrap_or_else(|| {
            let is_mangled = name.starts_with("_Z") || name.starts_with("_R");
            Self::new(&if is_mangled { demangle(name) } else { name.into() }, None, None)
        })
    }

    fn new(name: &str, script: Option<&str>, line: Option<u32>) -> Self {
        let script = script.filter(|script| !script.is_empty()).map(Arc::from);
        Self { name: name.into(), line: script.clone().zip(line), script }
    }

    /// `JS:*dedupe /srv/app.js:1:16`, with a sign for the tier.
    fn of_v8(name: &str) -> Option<Self> {
        let (_, rest) = name.split_once(':').filter(|(kind, _)| V8_KINDS.contains(kind))?;
        let rest = rest.trim_start_matches(['~', '^', '+', '*', '\'', '?']);
        let Some((rest, line, column)) = split_number(rest, ':').and_then(|(rest, column)| {
            split_number(rest, ':').map(|(rest, line)| (rest, line, column))
        }) else {
            let tiers = ["-liftoff", "-turbofan"].iter();
            let webassembly = tiers.filter_map(|tier| rest.strip_suffix(tier)).next();
            return Some(Self::new(webassembly.unwrap_or(rest), None, None));
        };
        // Either may have spaces.
        let space = [" /", " file://"].iter().find_map(|start| rest.find(start));
        let (function, script) = rest.split_at(space.or_else(|| rest.rfind(' '))?);
        let script = script[1..].trim_start_matches("file://");
        Some(match function {
            "" if (line, column) == (1, 1) => Self::new("(top level)", Some(script), Some(line)),
            "" => Self::new(&format!("(anonymous at {line}:{column})"), Some(script), Some(line)),
            _ => Self::new(function, Some(script), Some(line)),
        })
    }

    /// `py::dedupe:/srv/app.py`
    fn of_python(name: &str) -> Option<Self> {
        let (function, script) = name.strip_prefix("py::")?.split_once(':')?;
        Some(Self::new(function, Some(script), None))
    }

    /// `TRACE_3::app.lua:12`, whose number is the order in which it was compiled.
    fn of_luajit(name: &str) -> Option<Self> {
        let (script, line) = split_number(name.strip_prefix("TRACE_")?.split_once("::")?.1, ':')?;
        Some(Self::new(&format!("(trace at {line})"), Some(script), Some(line)))
    }

    /// `JIT$dedupe`, or `TRACE-3$dedupe$12`. What has no function has its script there.
    fn of_php(name: &str) -> Option<Self> {
        let traced = || {
            let (function, line) =
                split_number(name.strip_prefix("TRACE-")?.split_once('$')?.1, '$')?;
            Some((function, Some(line)))
        };
        let (function, line) = traced().or_else(|| Some((name.strip_prefix("JIT$")?, None)))?;
        match function.chars().next()? {
            '$' => None,
            '/' => Some(Self::new("(top level)", Some(function), line)),
            _ => Some(Self::new(function, None, None)),
        }
    }

    /// `void [app] Shop.Till::Sum(int32)[OptimizedTier1]`
    fn of_dotnet(name: &str) -> Option<Self> {
        let (method, tier) = name.strip_suffix(']')?.rsplit_once(")[")?;
        let is_tier = method.contains("::") && tier.chars().all(char::is_alphanumeric);
        is_tier.then(|| Self::new(&name[..=method.len()], None, None))
    }
}

/// What comes before the last `separator`, and the number after it.
fn split_number(text: &str, separator: char) -> Option<(&str, u32)> {
    let (before, number) = text.rsplit_once(separator)?;
    Some((before, number.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::JitFunction;

    #[test]
    fn names_lose_their_tiers_and_places() {
        for (written, name, script, line) in [
            ("JS:*dedupe /x/app.js:1:16", "dedupe", "/x/app.js", 1),
            ("LazyCompile:~get size file:///my app/a.mjs:7:3", "get size", "/my app/a.mjs", 7),
            ("JS:^shift node:internal/queue:81:8", "shift", "node:internal/queue", 81),
            ("JS:~ /x/app.js:1:1", "(top level)", "/x/app.js", 1),
            ("JS:+ /x/app.js:4:20", "(anonymous at 4:20)", "/x/app.js", 4),
            ("JS:sum-0-liftoff", "sum-0", "", 0),
            ("Builtin:ArrayPush", "Builtin:ArrayPush", "", 0),
            ("py::Till.sum:/x/a:b.py", "Till.sum", "/x/a:b.py", 0),
            ("TRACE_3::app.lua:12", "(trace at 12)", "app.lua", 12),
            ("TRACE-3$dedupe$12", "dedupe", "", 0),
            ("JIT$/x/app.php", "(top level)", "/x/app.php", 0),
            ("JIT$$assign_var", "JIT$$assign_var", "", 0),
            ("void [app] Till::Sum(int32[])[QuickJitted]", "void [app] Till::Sum(int32[])", "", 0),
            ("int Till.sum(int[])", "int Till.sum(int[])", "", 0),
            ("_ZN5shape4areaEid", "shape::area(int, double)", "", 0),
        ] {
            let expected = JitFunction::new(name, Some(script), Some(line).filter(|&it| it != 0));
            assert_eq!(JitFunction::named(written), expected);
        }
    }
}

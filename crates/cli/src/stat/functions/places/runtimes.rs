//! What each runtime needs in order to name the functions of the program that it runs.

/// The names of its files, without `lib` and a version, and the advice.
const JITS: [(&[&str], &str); 10] = [
    (&["node", "nodejs"], "run Node.js with `--perf-basic-prof --interpreted-frames-native-stack`"),
    (&["deno"], "run Deno with `--v8-flags=--perf-basic-prof,--interpreted-frames-native-stack`"),
    (&["jvm"], "run Java with `-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit`"),
    (&["coreclr"], "run .NET with `DOTNET_PerfMapEnabled=1` in its environment"),
    (&["luajit"], "use a LuaJIT that was built with `XCFLAGS=-DLUAJIT_USE_PERFTOOLS`"),
    (&["php"], "run PHP with `-d opcache.jit_debug=0x10`"),
    (&["ruby"], "run Ruby with `--yjit-perf`"),
    (&["beam"], "run Erlang with `+JPperf true`"),
    (&["julia"], "run Julia with `ENABLE_JITPROFILING=1` in its environment"),
    (&["wasmtime"], "run Wasmtime with `--profile=perfmap`"),
];

/// The name of the file at `path` without `lib`, and the version that follows it.
fn name_and_version(path: &str) -> (&str, &str) {
    let file = path.rsplit('/').next().unwrap_or(path);
    let file = file.strip_prefix("lib").unwrap_or(file);
    file.split_at(file.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(file.len()))
}

/// The advice for the JIT at `path`, if it is a known one.
pub fn for_jit(path: &str) -> Option<&'static str> {
    let (name, _) = name_and_version(path);
    JITS.iter().find(|(names, _)| names.contains(&name)).map(|&(_, advice)| advice)
}

/// The advice for the Python at `path`, if it is one. It generates code only when asked to.
pub fn for_python(path: &str) -> Option<&'static str> {
    let ("python", version) = name_and_version(path) else { return None };
    let mut numbers = version.split(|c: char| !c.is_ascii_digit()).map(|it| it.parse::<u32>().ok());
    Some(match (numbers.next().flatten(), numbers.next().flatten()) {
        (Some(major), Some(minor)) if (major, minor) < (3, 12) => {
            "use Python 3.12 or later with `-X perf`, or install hwtally's Python package and run \
             `python -m hwtally SCRIPT`"
        }
        _ => "run Python with `-X perf`, or with `PYTHONPERFSUPPORT=1` in its environment",
    })
}

#[cfg(test)]
mod tests {
    use super::{for_jit, for_python};

    #[test]
    fn a_runtime_is_known_by_its_file() {
        assert!(for_jit("/usr/lib/libnode.so.108").unwrap().contains("Node.js"));
        assert!(for_jit("/opt/jdk/lib/server/libjvm.so").unwrap().contains("Java"));
        assert!(for_jit("/usr/bin/php8.2").unwrap().contains("PHP"));
        assert!(for_python("/usr/lib/libpython3.9.so.1.0").unwrap().contains("3.12 or later"));
        assert!(for_python("/usr/bin/python3.13t").unwrap().starts_with("run Python"));
        assert_eq!((for_jit("/node/nodes"), for_python("/bin/pythonic")), (None, None));
    }
}

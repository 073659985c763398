# shellcheck shell=bash
# The library as its users get it: from a crate outside the workspace, where none of our profile
# settings apply. Runs the README's example and the in-process tests, in debug and in release.
if [[ $(uname -m) != x86_64 ]]; then
    echo "skipped: the engine needs x86-64"
    exit 0
fi
need g++

cargo build --locked --release -p hwtally-cli
root=$PWD
# Sharing the folder lets Cargo reuse whichever dependencies it would build alike.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
crate=$(mktemp -d)
trap 'rm -rf "$crate"' EXIT
mkdir -p "$crate/src/bin"
cp Cargo.lock "$crate"
cp -r crates/cli/tests/in_process/cases "$crate/src"
awk '/^```$/ && inside { exit } inside; /^```rust$/ { inside = 1 }' README.md >"$crate/src/bin/readme.rs"
cd "$crate" || exit
cat >Cargo.toml <<EOF
[package]
name = "outside"
edition = "2024"

[dependencies]
hwtally = { path = "$root/crates/hwtally", default-features = false }
libc = "0.2"
EOF
cat >src/main.rs <<'EOF'
mod cases;

fn main() {
    cases::serve();
    // An engine that is not optimised takes too long to fill its cache.
    let is_quick = |name: &str| !cfg!(debug_assertions) || !name.contains("full_code_cache");
    for case in cases::all().filter(|case| is_quick(case.name())) {
        let verdict = case.judge().map_or_else(|why| format!("skipped: {why}"), |()| "ok".into());
        println!("{} ... {verdict}", case.name());
    }
}
EOF

for profile in dev release; do
    CARGO_BIN_EXE_hwtally=$CARGO_TARGET_DIR/release/hwtally cargo build --profile $profile
    programs=$CARGO_TARGET_DIR/${profile/dev/debug}
    # The example sums 100,000 numbers, and no compiler does that in under 1,000 instructions.
    "$programs/readme" | tee printed
    grep -qE 'the sum 4999950000 took Some\([0-9]{4,}\) instructions' printed
    HWTALLY_SOURCE=emulated "$programs/readme" | grep -E 'instructions .* exact, emulated'
    "$programs/outside"
done

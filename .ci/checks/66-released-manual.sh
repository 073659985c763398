# shellcheck shell=bash
# The examples of the released manual compile and run unchanged: commands, Rust, C and Python.
[[ $(uname -m) == x86_64 ]] || { echo "skipped: the examples need the counting engine" && exit; }
need gcc libc6-dev make pkg-config python3-numpy valgrind
release=6e6a1cd
git cat-file -e "$release^{commit}" || { echo "skipped: this clone lacks the release; run git fetch --unshallow" && exit; }
cargo build --locked --workspace
. .ci/manual.sh
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
built=$CARGO_TARGET_DIR/debug
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive $release README.md docs | tar -x -C "$work"
cd "$work" || exit
pages=(README.md docs/*.md)
# Another check may link the program again meanwhile.
mkdir bin && cp "$built/hwtally" bin
export PATH=$work/bin:$work:$PATH TMPDIR=$work

furnish
commands_of "${pages[@]}" >commands
(($(wc -l <commands) > 30))
run_each commands
compare_shown "${pages[@]}"

examples c papi .c "${pages[@]}"
read -ra flags <<<"$(PKG_CONFIG_PATH=$built pkg-config --cflags --libs hwtally-papi)"
for example in papi{1,2}.c; do
    cc -Wall -Werror "$example" "${flags[@]}" -Wl,-rpath,"$built" -o from-c
    ./from-c
done

mkdir python && cp -r "$root/crates/python/python/hwtally" python
cp "$built/lib_native.so" python/hwtally/_native.so
examples python python/example .py "${pages[@]}"
for example in python/example{1..4}.py; do
    /usr/bin/python3 -W error "$example" >printed
    test -s printed
done

# A crate outside the workspace. With the workspace's profile, it reuses the dependencies' builds.
mkdir -p src/bin && cp "$root/Cargo.lock" .
cat >Cargo.toml <<END
[package]
name = "released"
edition = "2024"

[dependencies]
criterion = { version = "0.8", default-features = false }
hwtally = { path = "$root/crates/hwtally", features = ["criterion"] }
hwtally-pmu = { path = "$root/crates/pmu" }

$(sed -n '/^\[profile\.dev\]/,$p' "$root/Cargo.toml")
END
examples rust src/bin/released- .rs "${pages[@]}"
# The example for a machine with no operating system is only a function.
grep -LE 'fn main|criterion_main!' src/bin/*.rs | while read -r example; do echo 'fn main() {}' >>"$example"; done
cargo build --quiet
for example in released-{1..11}; do
    "$built/$example" >printed 2>&1 || { cat "src/bin/$example.rs" printed && exit 1; }
done
echo "2 examples in C, 4 in Python and 11 in Rust ran"

# shellcheck shell=bash
# The CI recipe of docs/guides/regressions.md, as written there, on a harmless change and on one that adds 5%.
[[ $(uname -m) == x86_64 ]] || { echo "skipped: the recipe needs the counting engine" && exit; }
cargo build --locked --release
recipe=$(sed -n '/^      - run: |$/,/^```$/p' docs/guides/regressions.md | sed '1d; $d')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PATH=$PWD/target/release:$PATH RUNNER_TEMP=$work GITHUB_STEP_SUMMARY=$work/summary
cargo new -q --vcs git "$work/app"
cd "$work/app" || exit

# commit TURNS COMMENT
commit() {
    cat >src/main.rs <<END
// $2
#[inline(never)]
fn parse() { (0..$1).for_each(|turn| _ = std::hint::black_box(turn)) }
#[inline(never)]
fn print() { (0..5_000_000_u64).for_each(|turn| _ = std::hint::black_box(turn)) }
fn main() { parse(); print() }
END
    git add src Cargo.toml
    git -c user.name=test -c user.email= commit -qm "$2"
}
gate() { GITHUB_SHA=$(git rev-parse HEAD) CARGO_TERM_QUIET=true bash -ec "$recipe"; }

commit 5_000_000 first
commit 5_000_000 harmless
gate
grep -q '^### Passed' "$work/summary"
commit 5_500_000 slower
status=0
gate || status=$?
cat "$work/summary"
((status == 1))
grep -A4 'by function' "$work/summary" | tail -1 | grep -q 'app::parse'
grep -q '^### Past the limit: estimated-cycles .* in app::parse)' "$work/summary"

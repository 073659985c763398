# shellcheck shell=bash
# The action and its recipe, on a repository each of Rust, Python and C: ten runs of an unchanged suite
# pass a gate of 0.5%, and a regression of 2% and one in the caches alone each fail it, in the right function.
[[ $(uname -m) == x86_64 ]] || { echo "skipped: the gate needs the counting engine" && exit; }
need python3-venv shellcheck
root=$PWD
cargo build --locked --release -p hwtally-cli
cargo build --locked --release -p hwtally-papi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
. .ci/python.sh
install_package "$work/venv"
add_tools
export PATH=$root/target/release:$work/venv/bin:$PATH RUNNER_TEMP=$work GITHUB_STEP_SUMMARY=$work/summary
export CARGO_TARGET_DIR=$root/target CARGO_TERM_QUIET=true PYTHONPYCACHEPREFIX=$work/compiled

actionlint=$root/target/actionlint/bin/actionlint
[[ -x $actionlint ]] || micromamba create -y -q -p "$root/target/actionlint" --override-channels -c conda-forge actionlint
git init -q "$work/lint"
mkdir -p "$work/lint/.github/workflows"
cp -r action "$work/lint"
awk '/^```/ { inside = $0 == "```yaml"; next } inside' docs/guides/suites.md |
    sed 's|uses: .*/action$|uses: ./action|' >"$work/lint/.github/workflows/gate.yml"
grep -q 'uses: ./action' "$work/lint/.github/workflows/gate.yml"
(cd "$work/lint" && "$actionlint")

commit() { git -c user.name=test -c user.email= commit -qam "$1"; }

# gate STATUS: runs the action's script, which must exit so and leave the checkout as it was.
gate() {
    local status=0 head
    head=$(git symbolic-ref HEAD)
    : >"$GITHUB_STEP_SUMMARY"
    INPUT_LIMITS=$'estimated-cycles=0.5%\ninstructions=0.5%' "$root/action/gate.sh" 2>"$work/log" || status=$?
    [[ $status == "$1" && $(git symbolic-ref HEAD) == "$head" ]] || { cat "$work/log" && false; }
}

# project NAME SOURCE BUILD COMMAND [SAVING]: SAVING is another way to save the suite in FOLDER.
project() {
    cp -r "$root/.ci/projects/$1" "$work/$1"
    cd "$work/$1" || exit
    [[ ! -f Cargo.toml ]] || { sed -i "s|CHECKOUT|$root|" Cargo.toml && cp "$root/Cargo.lock" .; }
    export INPUT_BUILD=$3 INPUT_COMMAND=$4
    git init -q
    git add "$2"
    commit first

    bash -c "$INPUT_BUILD"
    for run in {0..10}; do
        bash -c "${5:-hwtally suite -o FOLDER -- $4}" >"$work/log" 2>&1 || { cat "$work/log" && false; }
        mv FOLDER "run-$run"
        hwtally compare run-0 "run-$run" -l estimated-cycles=0.5% -l instructions=0.5% >"$work/log" ||
            { cat "$work/log" && false; }
    done

    sed -i -E 's/(TURNS[^=(]* = 1)0/\11/; s/(STRIDE[^=(]* = 1)\b/\140503/' "$2"
    commit slower
    gate 1
    grep -q '^### Past the limit' "$GITHUB_STEP_SUMMARY"
    grep -E 'digest. \| .instructions. .* \+[12]\.[0-9]+% .*exceeded.*seal. \|$' "$GITHUB_STEP_SUMMARY" >/dev/null
    grep -E 'walk. \| .estimated-cycles. .*exceeded.* data memory .*walk. \|$' "$GITHUB_STEP_SUMMARY" >/dev/null
    grep -E 'walk. \| .instructions. .* passed ' "$GITHUB_STEP_SUMMARY" >/dev/null
}

project rust src/lib.rs '' 'cargo bench --profile dev'
pytest='python -m pytest -q -p no:benchmark -p no:xdist'
project python grid.py '' "$pytest" "$pytest --hwtally=FOLDER"
libraries=$root/target/release
project c grid.c "cc -O2 -g -o grid grid.c -I$libraries/include -L$libraries -Wl,-rpath,$libraries -lhwtally_papi" ./grid

# The last commit again, then a benchmark that is gone, then a base that is not there.
INPUT_BASE=HEAD gate 0
sed -i '/PAPI_hl/d' grid.c
commit fewer
gate 2
INPUT_ALLOW_REMOVED=true gate 0
INPUT_BASE=HEAD~9 gate 2
grep -q fetch-depth "$work/log"

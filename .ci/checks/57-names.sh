# shellcheck shell=bash
# Names from every kind of debug file, and from real runtimes that are run as the report advises.
need binutils dwz g++ golang-go xz-utils jq php-cli
command -v node >/dev/null || need nodejs
command -v javac >/dev/null || need default-jdk-headless
cargo test --locked --workspace --test toolchain | tee /dev/stderr | grep ' 0 failed; 0 ignored'
if [[ $(uname -m) != x86_64 ]]; then
    echo "skipped: the engine needs x86-64"
    exit 0
fi

cargo build --locked --release -p hwtally-cli
target=$(cargo metadata --format-version 1 --no-deps | jq -r .target_directory)
hwtally=$target/release/hwtally python=$target/python-3.13/bin/python3.13
[[ -x $python ]] || micromamba create -y -q -p "$target/python-3.13" --override-channels -c conda-forge python=3.13
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp crates/cli/tests/runtimes/* "$work"
cd "$work" || exit
javac Pairs.java

# names FUNCTION OBJECT FLAGS PROGRAM ARGUMENT...
# The report advises FLAGS; with them, FUNCTION of OBJECT is on the first screen, and on the stack for most of the instructions.
names() {
    local function=$1 object=$2 flags=$3 program=$4
    shift 4
    "$hwtally" profile --source emulated -e instructions -o bare.json -- "$program" "$@" >/dev/null 2>&1
    jq -r '.problems[]' bare.json | grep -F "\`$flags\`"
    # shellcheck disable=SC2016,SC2086 # the inner shell expands it, and the flags are several words
    "$hwtally" profile --source emulated -e instructions -o named.json -- sh -c 'echo $$ >pid; exec "$@"' sh "$program" $flags "$@" >screen 2>&1
    rm "/tmp/perf-$(<pid).map"
    cat screen
    grep -F "$function" screen | grep -F "$object" >/dev/null
    "$hwtally" report named.json --format folded | awk -v name="$function" \
        '{ all += $NF } index($0, name) { own += $NF } END { print name, own / all; exit own < all / 2 }'
}
# They compile on the thread that waits for the code, so that a busy machine changes no share.
names equalPairs pairs.js '--perf-basic-prof --interpreted-frames-native-stack' node --single-threaded pairs.js
names 'long Pairs.equalPairs(int[])' '[generated code]' '-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit' java -Xbatch Pairs
names equalPairs '[generated code]' '-d opcache.jit_debug=0x10' php \
    -d opcache.enable_cli=1 -d opcache.jit=tracing -d opcache.jit_buffer_size=16M -d opcache.file_update_protection=0 pairs.php
names equal_pairs pairs.py '-X perf' "$python" pairs.py

# A jitdump file has the line of each instruction.
"$hwtally" stat -e instructions --by line --format json -o lines.json -- node --single-threaded --perf-prof pairs.js
jq -e '.functions[0] | .name == "equalPairs" and (.lines | max_by(.events[0].value).line | . == 5 or . == 6)' lines.json

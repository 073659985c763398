# shellcheck shell=bash
# Inclusive counts and calls agree with Callgrind's, on real programs.
if [[ $(uname -m) != x86_64 ]]; then
    echo "skipped: the engine needs x86-64"
    exit 0
fi
need g++ jq libbz2-dev libsqlite3-dev python3 valgrind zlib1g-dev

cargo build --locked --release -p hwtally-cli
hwtally=$(cargo metadata --format-version 1 --no-deps | jq -r .target_directory)/release/hwtally
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
gcc -O1 -o libraries "$root/.ci/programs/libraries.c" -l:libbz2.a -l:libsqlite3.a -l:libz.a -lm
g++ -O1 -o calls "$root/.ci/programs/calls.cpp"

# To bind a symbol takes other instructions on Valgrind's processor, and Callgrind counts each round of a `rep`.
export LD_BIND_NOW=1
export GLIBC_TUNABLES=glibc.cpu.x86_rep_movsb_threshold=0x7fffffff:glibc.cpu.x86_rep_stosb_threshold=0x7fffffff

# agree PERCENT PROGRAM ARGUMENTS...
agree() {
    "$hwtally" stat -e instructions --callgrind ours -o /dev/null -- "${@:2}" >/dev/null
    valgrind -q --tool=callgrind --callgrind-out-file=theirs "${@:2}" >/dev/null
    python3 "$root/.ci/callgraphs.py" ours theirs "${2##*/}" "$1"
}
agree 0.5 ./libraries bzip2
agree 0.5 ./libraries gzip
agree 0.5 ./libraries sqlite
# The unwinder clears its frames with `rep`.
agree 5 ./calls

# shellcheck shell=bash
# callgrind_annotate reads what --callgrind writes, and Callgrind itself counts the same.
if [[ $(uname -m) != x86_64 ]]; then
    echo "skipped: the engine needs x86-64"
    exit 0
fi
need gcc libc6-dev jq valgrind

cargo build --locked --release -p hwtally-cli
hwtally=$(cargo metadata --format-version 1 --no-deps | jq -r .target_directory)/release/hwtally
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp crates/cli/tests/engine/guests/functions.c "$work"
cd "$work" || exit
gcc -O1 -gdwarf-4 -pthread -DEXTRA=0 -o program functions.c -ldl

"$hwtally" stat -e instructions,loads,branch-misses --callgrind ours --format json -o report.json -- ./program walks
valgrind -q --tool=callgrind --callgrind-out-file=theirs ./program walks

# The first count of each line of the annotation that matches a pattern.
counts() { awk -v pattern="$1" '$0 ~ pattern { gsub(",", "", $1); print $1 }' "$2.txt"; }
for profile in ours theirs; do
    callgrind_annotate --auto=yes --threshold=100 $profile >$profile.txt 2>$profile.errors
done
cat ours.errors
[[ ! -s ours.errors && $(counts 'PROGRAM TOTALS' ours) == $(jq '.events[0].value' report.json) ]]
for pattern in 'functions.c:by_rows( |$)' 'functions.c:by_columns( |$)' 'matrix.i / N' 'matrix.i % N'; do
    ours=$(counts "$pattern" ours | grep -m1 .) theirs=$(counts "$pattern" theirs | grep -m1 .)
    echo "$pattern: $ours instructions, and $theirs by Callgrind"
    [[ $ours -gt 262144 && $ours == "$theirs" ]]
done

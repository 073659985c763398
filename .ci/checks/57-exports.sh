# shellcheck shell=bash
# Other tools open what `report --format` writes, and find the known counts in it.
if [[ $(uname -m) != x86_64 ]]; then
    echo "skipped: the engine needs x86-64"
    exit 0
fi
need g++ golang-go jq valgrind

cargo build --locked --release -p hwtally-cli
hwtally=$(cargo metadata --format-version 1 --no-deps | jq -r .target_directory)/release/hwtally
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
g++ -O1 -g -o "$work/program" .ci/programs/calls.cpp
cd "$work" || exit

"$hwtally" profile --source emulated -e instructions,branch-misses -o saved.json -- ./program 2>/dev/null
# shellcheck disable=SC2094 # each file is named after its format
for format in folded callgrind pprof firefox; do
    "$hwtally" report saved.json --format $format >$format
done
callgrind_annotate --auto=no --threshold=100 --inclusive=yes callgrind >annotated 2>complaints
diff /dev/null complaints
pprof() { go tool pprof -nodefraction=0 "$@" pprof; }
pprof -top >top

# same WHAT EXPECTED FOUND...
same() {
    echo "$1: $2 expected; found ${*:3}"
    for found in "${@:3}"; do [[ $found == "$2" ]]; done
}
# Each gives the inclusive count of a function.
by_folded() { awk -v name=";$1;" '{ count = $NF; sub(/ [0-9]+$/, "") } index(";" $0 ";", name) { sum += count } END { print sum }' folded; }
by_callgrind() { awk -v name="(calls.cpp|[?]):$1 " '($0 " ") ~ name { gsub(",", "", $1); print $1 }' annotated; }
by_pprof() { awk -v name="$1" '$6 == name { print $4 }' top; }
by_firefox() {
    jq --arg name "$1" '[.threads[] | . as $t
        | def has_it: . != null and ($t.stringArray[$t.funcTable.name[$t.frameTable.func[$t.stackTable.frame[.]]]] == $name
            or ($t.stackTable.prefix[.] | has_it));
        range(.samples.length) | select($t.samples.stack[.] | has_it) | $t.samples.weight[.]] | add' firefox
}

same "the total" "$(jq '.events[0].value' saved.json)" \
    "$(awk '{ sum += $NF } END { print sum }' folded)" \
    "$(awk '/PROGRAM TOTALS/ { gsub(",", "", $1); print $1 }' annotated)" \
    "$(sed -n 's/.* of \([0-9]*\) total$/\1/p' top)" \
    "$(jq '[.threads[].samples.weight[]] | add' firefox)"
same "the modelled total" "$(jq '.events[1].value' saved.json)" \
    "$(pprof -top -sample_index=branch-misses | sed -n 's/.* of \([0-9]*\) total$/\1/p')"
same spin $((70 * 2002 + 1000002 + 300 * 202)) \
    "$(by_folded spin)" "$(by_callgrind spin)" "$(by_pprof spin)" "$(by_firefox spin)"
for function in main even odd holder catcher between thrower; do
    same "$function" "$(by_folded $function)" \
        "$(by_callgrind $function)" "$(by_pprof $function)" "$(by_firefox $function)"
done
(($(by_folded even) / 1000 == 70 * 2002 / 1000 + 1 && $(by_folded holder) / 100 == 10000))

# An inlined function is a frame, at its own line, wherever the format has such.
same inlined "$(by_folded inlined)" "$(by_pprof inlined)" "$(by_firefox inlined)"
grep -qx '.*;main;holder;inlined;spin 1000002' folded
line=$(grep -n 'void inlined' "$OLDPWD/.ci/programs/calls.cpp" | cut -d: -f1)
pprof -top -lines >lines
grep -q " inlined .*calls.cpp:$line (inline)" lines
pprof -comments >comments
grep -qx 'branch-misses (modelled)' comments
grep -q 'branch-misses (modelled)' annotated

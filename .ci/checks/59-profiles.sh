# shellcheck shell=bash
# Goroutines keep their stacks, and the first screen names the user's line where libraries do the work.
if [[ $(uname -m) != x86_64 ]]; then
    echo "skipped: the engine needs x86-64"
    exit 0
fi
need g++ golang-go jq

cargo build --locked --release -p hwtally-cli
hwtally=$(cargo metadata --format-version 1 --no-deps | jq -r .target_directory)/release/hwtally
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
programs=$PWD/.ci/programs
go build -o "$work/goroutines" "$programs/goroutines.go"
g++ -O2 -g -o "$work/splitter" "$programs/splitter.cpp"
rustc -O -g -o "$work/ranks" "$programs/ranks.rs"
cd "$work" || exit

# A collection could shrink the stacks of goroutines that wait.
GOGC=off GOMAXPROCS=3 "$hwtally" profile --source emulated -e flops -o saved.json -- ./goroutines 2>/dev/null
"$hwtally" report saved.json --format folded >rows
for known in producer=60000 send=60000 consumer=600000 spinner=300000000 diver=3000; do
    awk -v name="main.${known%=*};" -v known="${known#*=}" \
        'index($0, name) && /main\.leaf [0-9]+$/ { sum += $NF } END { print name, sum; exit sum != known }' rows
done

for source in splitter.cpp ranks.rs; do
    "$hwtally" profile --source emulated -- "./${source%.*}" 2>screen
    cat screen
    line=$(grep -n 'the culprit' "$programs/$source" | cut -d: -f1)
    grep -A2 '^your own lines' screen | tail -n 1 | grep -F "$source:$line "
    # The system's libraries are stripped, and the few instructions that this leaves unnamed are no problem.
    [[ $(<screen) != *'under 0.1%'* ]]
done

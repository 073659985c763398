# shellcheck shell=bash
# With the same geometry, real programs miss the first-level data cache within 2% of Cachegrind.
if [[ $(uname -m) != x86_64 ]]; then
    echo "skipped: the engine needs x86-64"
    exit 0
fi
need valgrind jq python3 mawk

cargo build --locked --release -p hwtally-cli
hwtally=$(cargo metadata --format-version 1 --no-deps | jq -r .target_directory)/release/hwtally
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
seq 60000 | mawk '{ print $1 * 7919 % 10007, $1 * 104729 % 65521, "line", $1 % 97 }' >input
failed=()

# Valgrind hides AVX-512 and fast strings, and both tools must run the same routines of glibc.
alike=(env -i PATH=/usr/bin:/bin LC_ALL=C PYTHONHASHSEED=0
    'GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-FSRM,-ERMS')

# agree KILOBYTES WAYS COMMAND...
agree() {
    local size=$1 ways=$2 ours theirs
    shift 2
    "${alike[@]}" "$hwtally" stat --source emulated --format json -o ours.json --cache "l1d=${size}K/$ways/64" \
        -e L1-dcache-load-misses,L1-dcache-store-misses -- "$@" >ours.out
    "${alike[@]}" valgrind -q --tool=cachegrind --cache-sim=yes --cachegrind-out-file=theirs.txt --log-file=log \
        --I1=32768,8,64 "--D1=$((size * 1024)),$ways,64" --LL=8388608,16,64 "$@" >theirs.out
    cmp ours.out theirs.out
    ours=$(jq -e '[.events[].value] | add' ours.json)
    theirs=$(mawk '/^events:/ { for (i = 2; i <= NF; i++) at[$i] = i }
        /^summary:/ { print $at["D1mr"] + $at["D1mw"] }' theirs.txt)
    echo "$1, ${size}K in $ways ways: $ours misses, and $theirs in Cachegrind"
    ((theirs > 0 && 50 * ours >= 49 * theirs && 50 * ours <= 51 * theirs)) || failed+=("$1")
}

agree 32 8 gzip -nc input
agree 16 4 gzip -nc input
agree 32 8 sort --parallel=1 -S 64M -k2 input
# shellcheck disable=SC2016 # a program for awk
agree 48 12 mawk '{ seen[$2]++ } END { print length(seen) }' input
agree 32 8 python3 -Sc 'print(hash(tuple(sorted(set(open("input").read().split())))))'

((${#failed[@]} == 0)) || {
    echo "more than 2% from Cachegrind: ${failed[*]}"
    exit 1
}

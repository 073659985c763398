# shellcheck shell=bash
# The README's main command, and `stat` beside perf: the same faults, in the same layouts.
need linux-perf jq
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
seq 1 200000 >"$work/file"
cargo run --release -- stat -- gzip -kf "$work/file"
gzip -t "$work/file.gz"
hwtally=target/release/hwtally

# counted TOOL ARGUMENTS...: the tool's rows, without perf's heading.
counted() {
    "$1" stat -o "$work/rows" "${@:2}" >/dev/null
    grep -vE '^(#|$)' "$work/rows"
}

same_faults() {
    local ours theirs
    ours=$(counted $hwtally -x, -r 5 -e page-faults -- "$@" | cut -d, -f1)
    theirs=$(counted perf -x, -r 5 -e page-faults -- "$@" | cut -d, -f1)
    echo "page faults of $1: $ours, and $theirs by perf"
    # Address randomisation moves a few.
    ((ours > 0 && (ours > theirs ? ours - theirs : theirs - ours) <= 5 + theirs / 50))
}
same_faults true
same_faults gzip -c "$work/file"
same_faults sort "$work/file"
same_faults sh -c "tr 1 2 <'$work/file' | sort -u | wc -l"
# shellcheck disable=SC2016 # a program for perl
same_faults perl -e 'my %seen = map { $_ => 1 } 1 .. 100000'

shape() { sed -E 's/[0-9]+\.[0-9]+/F/g; s/[0-9]+/N/g; s|[KMG]/sec|/sec|'; }
events=(-e 'task-clock,page-faults')
# With -I, perf prints nothing for a command that ends before it has begun to wait.
nap=(sleep 0.3)
for words in '' '-r 2' '-I 5000' '-a'; do
    read -ra flags <<<"$words"
    counted perf -x, "${events[@]}" "${flags[@]}" "${nap[@]}" | shape >"$work/theirs"
    counted $hwtally -x, "${events[@]}" "${flags[@]}" "${nap[@]}" | shape | diff - "$work/theirs"
    counted perf -j "${events[@]}" "${flags[@]}" "${nap[@]}" | jq -c 'map_values(type)' >"$work/theirs"
    counted $hwtally -j "${events[@]}" "${flags[@]}" "${nap[@]}" |
        jq -c 'del(.status, .source, .scope, .caveats) | map_values(type)' | diff - "$work/theirs"
done

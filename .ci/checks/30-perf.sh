# shellcheck shell=bash
# The README's main command, and `stat` and `profile` beside perf: the same faults, layouts and shares.
need linux-perf strace jq python3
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
    ours=$(counted $hwtally -x, -r 5 -e page-faults "$@" | cut -d, -f1)
    theirs=$(counted perf -x, -r 5 -e page-faults "$@" | cut -d, -f1)
    echo "page faults of ${*:1:2}: $ours, and $theirs by perf"
    # Address randomisation moves a few.
    ((ours > 0 && (ours > theirs ? ours - theirs : theirs - ours) <= 5 + theirs / 50))
}
same_faults true
same_faults -i sh -c "sort '$work/file' | wc -l"
same_faults --all-user --pre "sort '$work/file' | wc -l" true
same_faults gzip -c "$work/file"
same_faults sort "$work/file"
same_faults sh -c "tr 1 2 <'$work/file' | sort -u | wc -l"
# shellcheck disable=SC2016 # a program for perl
same_faults perl -e 'my %seen = map { $_ => 1 } 1 .. 100000'

shape() { sed -E 's/[0-9]+\.[0-9]+/F/g; s/[0-9]+/N/g; s|[KMG]/sec|/sec|'; }
events=(-e 'task-clock,page-faults')
# With -I, perf prints nothing for a command that ends before it has begun to wait.
nap=(sleep 0.3)
for words in '' '-r 2' '-I 5000' '-a' '-a -A' '-a --per-core' '-a --per-die' '-a --per-socket' '-a --per-node' \
    '-I 5000 --summary' '-I 5000 --summary --no-csv-summary' '-I 150 --interval-count 1' '--timeout 100' \
    '-i' '--no-big-num' '--all-user' '--all-kernel' '-g' '--no-scale' '--pre true --post true -r 2' \
    '-e faults:D,faults:uH,faults:I,{faults,cs}:W,faults/name=f/'; do
    read -ra flags <<<"$words"
    echo "the shape of stat $words"
    counted perf -x, "${events[@]}" "${flags[@]}" "${nap[@]}" | shape >"$work/theirs"
    counted $hwtally -x, "${events[@]}" "${flags[@]}" "${nap[@]}" | shape | diff - "$work/theirs"
    counted perf -j "${events[@]}" "${flags[@]}" "${nap[@]}" | jq -c 'map_values(type)' >"$work/theirs"
    counted $hwtally -j "${events[@]}" "${flags[@]}" "${nap[@]}" |
        jq -c 'del(.status, .source, .scope, .caveats) | map_values(type)' | diff - "$work/theirs"
done

# Lines for the table, whose layout differs: both must take them.
for words in '-B' '-n -r 2' '--table -r 2' '-v' '--log-fd 1' '--metric-only' '--quiet' '--time 500' \
    '-A -a -e software/config=3,percore/ --percore-show-thread' '--scale --append'; do
    read -ra flags <<<"$words"
    perf stat "${flags[@]}" true &>/dev/null
    $hwtally stat "${flags[@]}" true &>/dev/null
done

# Uncore events by name: the same encodings as perf's own tables give, on a made-up sysfs.
put() { mkdir -p "$(dirname "$work/$1")" && echo "$2" >"$work/$1"; }
type=1000
for unit in cha_0 cha_1 iio_0 imc_0; do
    for file in "type $((++type))" 'cpumask 0' 'format/event config:0-7' 'format/umask config:8-15,32-63' \
        'format/ch_mask config:36-47' 'format/fc_mask config:48-50'; do
        put "devices/uncore_$unit/${file% *}" "${file#* }"
    done
done
put events/mapfile.csv '.+,v1,madeup,core'
put events/madeup/all.json '[{"EventName": "ONE", "EventCode": "1", "Counter": "0"},
    {"EventName": "UNC_M_CAS_COUNT.RD", "Unit": "iMC", "EventCode": "5", "UMask": "0xcf"},
    {"EventName": "UNC_CHA_TOR_INSERTS.IA_MISS", "Unit": "CHA", "EventCode": "0x35", "UMask": "1", "UMaskExt": "0xc001fe"},
    {"EventName": "UNC_IIO_DATA_REQ_OF_CPU.MEM_WRITE.PART3", "Unit": "IIO", "EventCode": "0x83", "UMask": "1", "PortMask": "8", "FCMask": "7"}]'
encodings() {
    # shellcheck disable=SC2016 # for the inner shell
    HWTALLY_EVENT_PATH=$work/events PERF_CPUID=GenuineIntel-6-8F-4 unshare -m \
        sh -c 'mount --bind "$0" /sys/bus/event_source/devices && exec "$@"' "$work/devices" \
        strace -f -e trace=perf_event_open -o "$work/calls" "$1" stat -a -o /dev/null \
        -e "$(jq -r '[.[1:][].EventName] | join(",")' "$work/events/madeup/all.json")" true
    sed -nE 's/.*type=(0x3e.).* config=(\w+).*/\1 \2/p' "$work/calls" | sort -u
}
# perf has only its own architecture's tables.
if [[ $(uname -m) == x86_64 ]]; then
    encodings perf >"$work/theirs"
    (($(wc -l <"$work/theirs") == 4))
    encodings $hwtally | diff - "$work/theirs"
fi

# `--control`: the same answers to the same commands, and the same faults in a phase.
mkfifo "$work/ctl" "$work/ack"
cat >"$work/phases.pl" <<'PERL'
my ($folder) = @ARGV;
open my $ctl, '>', "$folder/ctl" or die;
open my $ack, '<', "$folder/ack" or die;
open my $answers, '>', "$folder/answers" or die;
my @kept;
sub work { push @kept, 'x' x (4096 * shift) }
sub tell_it { syswrite $ctl, shift; sysread $ack, my $answer, 100; syswrite $answers, "$answer|" }
work 3000;
tell_it "ping\n";
# What is not understood has no answer.
syswrite $ctl, "nonsense\n";
for my $end ("\n", "\0", '') {
    tell_it "enable$end";
    work 500;
    tell_it "disable$end";
    work 3000;
}
tell_it "stop\n";
PERL
in_phases() {
    counted "$1" -x, -e page-faults -D -1 --control "$2" -- perl "$work/phases.pl" "$work" \
        3<>"$work/ctl" 4<>"$work/ack" 2>/dev/null | cut -d, -f1
}
for channel in "fifo:$work/ctl,$work/ack" fd:3,4; do
    # On a descriptor that blocks, perf waits for the end of a command.
    [[ $channel == fifo:* ]] || sed -i "s/, '')/)/" "$work/phases.pl"
    theirs=$(in_phases perf "$channel")
    mv "$work/answers" "$work/answers-of-perf"
    ours=$(in_phases $hwtally "$channel")
    echo "page faults in the phases, by ${channel%%:*}: $ours, and $theirs by perf"
    cmp "$work/answers" "$work/answers-of-perf"
    ((ours > 0 && (ours > theirs ? ours - theirs : theirs - ours) <= 5 + theirs / 50))
done

# Sampled profiles: the same shares as perf finds in the same run.
same_shares() {
    perf record -q -e cpu-clock -F 1009 --call-graph dwarf,32768 -m 16M -o "$work/perf.data" -- \
        $hwtally profile -e cpu-clock -o "$work/sampled.json" -- "$@" >/dev/null 2>&1
    perf script -i "$work/perf.data" --comms "${1##*/}" --no-inline -F ip,sym,dso | python3 .ci/shares.py "$work/sampled.json"
}
# shellcheck disable=SC2016 # a program for perl
same_shares /usr/bin/perl -e 'for my $n (1 .. 8) { my %seen = map { ($_ * 7919 % 100003) . "x" => 1 } 1 .. 100000; my @all = sort keys %seen }'
same_shares /usr/bin/python3 -c 'for n in range(12): sorted({str(i * 7919 % 100003): i for i in range(100000)}.items())'

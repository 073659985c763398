# shellcheck shell=bash
# Prometheus scrapes `serve` on loopback and finds a known count; the unit is sound and allows enough.
need prometheus jq curl strace systemd
cargo build --locked --release
hwtally=$PWD/target/release/hwtally
work=$(mktemp -d)
started=()
trap 'kill "${started[@]}" 2>/dev/null || :; wait; rm -rf "$work"' EXIT

# eventually COMMAND...: tries until it succeeds, for two minutes at most.
eventually() {
    local deadline=$((SECONDS + 120))
    until "$@"; do
        ((SECONDS < deadline)) || { tail "$work"/*.log >&2 && return 1; }
        sleep 0.2
    done
}

cc -O1 -o "$work/faults" .ci/programs/faults.c
coproc faults { exec "$work/faults"; }
subject=$!
started+=("$subject")
fault() { echo "$1" >&"${faults[1]}" && read -r <&"${faults[0]}"; }
fault 10 # its own code faults in now

strace -D -qq -o "$work/calls" "$hwtally" serve --listen 0 --all-cpus --pid "$subject" \
    -e cpu-clock,page-faults,cycles -M 'pages_in_kb = 4 * "page-faults"' 2>"$work/serve.log" &
started+=($!)
exporter=$(eventually grep -soP '^serving http://\K[^/]+' "$work/serve.log")
cat >"$work/prometheus.yml" <<END
scrape_configs:
  - job_name: hwtally
    scrape_interval: 1s
    static_configs: [{targets: ["$exporter"]}]
END
prometheus --config.file="$work/prometheus.yml" --storage.tsdb.path="$work/data" \
    --web.listen-address=127.0.0.1:0 2>"$work/prometheus.log" &
started+=($!)
server=$(eventually grep -soP 'msg="Listening on" address=\K\S+' "$work/prometheus.log")

has() { [[ $(promtool query instant -o json "http://$server" "$1" 2>/dev/null | jq length) == [1-9]* ]]; }
series='hwtally_process_events_total{event="page-faults",comm="a\"b\\c\nd"}'
eventually has "$series"
fault 12345
# The kernel may move a page of the program meanwhile, which is a fault too.
eventually has "12345 <= $series and $series <= 12350"
eventually has 'max_over_time(hwtally_process_metric{metric="pages_in_kb"}[5m]) > 0'
eventually has 'hwtally_process_coverage_ratio{event="page-faults"} == 1'
eventually has 'abs(irate(hwtally_cpu_seconds_total{cpu="0",event="cpu-clock"}[1m]) - 1) < 0.1'
curl -fsS --noproxy '*' "http://$exporter/metrics" | promtool check metrics

# The unit parses, and its filter lets through every system call that the run has made.
sed "s|/usr/local/bin/hwtally|$hwtally|" crates/cli/systemd/hwtally.service >"$work/hwtally.service"
complaints=$(systemd-analyze verify "$work/hwtally.service" 2>&1)
[[ $complaints != *hwtally* ]] || { echo "$complaints" && exit 1; }
# calls NAME...: the system calls in these sets.
calls() {
    local name
    for name; do
        [[ $name == @* ]] || { echo "$name" && continue; }
        # shellcheck disable=SC2046 # one name to a word
        calls $(systemd-analyze syscall-filter "$name" | sed '1d; /#/d')
    done
}
read -ra allowed < <(grep -oP '^SystemCallFilter=\K[^~].*' "$work/hwtally.service")
read -ra denied < <(grep -oP '^SystemCallFilter=~\K.*' "$work/hwtally.service")
grep -q ^perf_event_open "$work/calls"
grep -oP '^\w+(?=\()' "$work/calls" | sort -u |
    comm -23 - <(calls "${allowed[@]}" | grep -vxFf <(calls "${denied[@]}") | sort -u) | diff /dev/null -
echo "Prometheus found the known count"

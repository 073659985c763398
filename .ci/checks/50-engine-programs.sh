# shellcheck shell=bash
# Real programs under the counting engine: output and exit status as native, and counts exact.
if [[ $(uname -m) != x86_64 ]]; then
    echo "skipped: the engine needs x86-64"
    exit 0
fi
need gcc libc6-dev git golang-go jq python3 man-db groff-base
command -v node >/dev/null || need nodejs
command -v javac >/dev/null || need default-jdk-headless

cargo build --locked --release -p hwtally-cli
hwtally=$(cargo metadata --format-version 1 --no-deps | jq -r .target_directory)/release/hwtally
programs=$PWD/.ci/programs
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
failed=()

# Test harnesses print their running time, and their results in the order that they finish.
without_timing() { sed 's/; finished in .*//' | sort; }

# same NAME STATUS COMMAND...: STATUS is how it must end. If set, $filter tidies the output, and
# $modelled names a sixth event.
same() {
    local name=$1 expected=$2 native=0 counted=0 start=$SECONDS run=$work/$1
    shift 2
    timeout -k 5 120 "$@" >"$run.native" 2>&1 </dev/null || native=$?
    timeout -k 5 120 "$hwtally" stat --source emulated --format json -o "$run.json" \
        -e "instructions,branches,loads,stores,syscalls${modelled:+,$modelled}" -- "$@" >"$run.counted" 2>&1 </dev/null || counted=$?
    if diff <("${filter:-cat}" <"$run.native") <("${filter:-cat}" <"$run.counted") &&
        [[ -s $run.native && $native == "$expected" && $counted == "$expected" ]] &&
        jq -e '.events[:5] | length == 5 and all(.status == "exact" and .source == "emulated" and .value > 0)' \
            "$run.json" >/dev/null; then
        echo "ok $name: $(jq '.events[0].value' "$run.json") instructions, $((SECONDS - start))s"
    else
        echo "FAILED $name: status $native natively and $counted when counted, expected $expected"
        tail -n 20 "$run.counted" "$run.json" || true
        failed+=("$name")
    fi
}

same pipeline 3 bash "$programs/pipeline.sh"
same git 0 bash "$programs/git.sh"
# shellcheck disable=SC2016 # the inner shell expands these
same gcc 0 sh -c 'gcc -O2 -static -pthread -o "$1" "$2" && cksum "$1"' sh "$work/static" "$programs/static.c"
same static 5 "$work/static"
modelled=cache-misses same static-with-models 5 "$work/static"
# Its children install seccomp filters, and then start other programs.
printf '.TH PAGE 1\n.SH NAME\npage \\- of one line\n' | gzip >"$work/page.1.gz"
same man 0 man -l "$work/page.1.gz"
same python 0 /usr/bin/python3 "$programs/workers.py"
same node 0 node "$programs/workers.js"

javac -d "$work" "$programs/Workers.java"
same java 0 java -cp "$work" Workers

GOCACHE=$work/go-cache go build -o "$work/go" "$programs/workers.go"
same go 0 "$work/go"

cargo test --locked --workspace --no-run --message-format json |
    jq -r 'select(.executable and .profile.test and .target.kind == ["lib"])
        | [.target.name, .manifest_path, .executable] | @tsv' |
    grep -E '^hwtally(_pmu)?\s' >"$work/test-binaries"
while IFS=$'\t' read -r crate manifest binary; do
    cd "$(dirname "$manifest")" || exit
    filter=without_timing same "tests-of-$crate" 0 "$binary"
done <"$work/test-binaries"

((${#failed[@]} == 0)) || {
    echo "failed under the engine: ${failed[*]}"
    exit 1
}

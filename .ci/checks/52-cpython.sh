# shellcheck shell=bash
# CPython's tests of signals, threads, subprocesses and mmap end the same way under the engine.
if [[ $(uname -m) != x86_64 ]]; then
    echo "skipped: the engine needs x86-64"
    exit 0
fi
need jq python3 libpython3.11-testsuite

cargo build --locked -p hwtally-cli
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# They run as a plain user, who may not reach this folder.
cp "$(cargo metadata --format-version 1 --no-deps | jq -r .target_directory)/debug/hwtally" .ci/programs/cpython.py "$work"
chmod -R a+rX "$work"

# run WAY FOLDER NAME...: leaves the outcomes in FOLDER/WAY. WAY is `native` or `counted`.
run() (
    way=$1 folder=$2 tool=()
    shift 2
    [[ $way == native ]] || tool=("$work/hwtally" stat --source emulated -e instructions --format json -o "$folder/report" --)
    mkdir -m 777 "$folder/$way.files"
    cd "$folder/$way.files" || exit
    # A background job starts with SIGINT and SIGQUIT ignored.
    timeout -k 5 600 setpriv --reuid=65534 --regid=65534 --clear-groups env -i --default-signal PATH=/usr/bin:/bin LANG=C.UTF-8 \
        "${tool[@]}" /usr/bin/python3.11 "$work/cpython.py" "$folder/$way" "$@" \
        >"$folder/$way.log" 2>&1 || { tail -n 40 "$folder/$way.log" && false; }
)

# compare FOLDER NAME...: leaves in FOLDER/differing the tests that end differently.
compare() {
    mkdir -m 777 "$1"
    run native "$@" &
    run counted "$@"
    wait $!
    comm -3 <(sort "$1/native") <(sort "$1/counted") | awk '{ print $1 }' | sort -u >"$1/differing"
}

# same MODULE: many tests have a time limit, so one that differs gets two more tries.
same() {
    local first=$work/$1 folder=$work/$1 differing
    compare "$folder" "test.$1"
    for try in 2 3; do
        mapfile -t differing <"$folder/differing"
        ((${#differing[@]})) || break
        echo "$1, try $try: ${differing[*]}"
        folder=$first.$try
        compare "$folder" "${differing[@]}"
    done
    echo "$1: $(grep -c ' passed$' "$first/counted") passed, $(jq -c '.events[0] | .value // .reason' "$first/report") instructions"
    [[ ! -s $folder/differing ]] || { cat "$folder"/*.log && false; }
    (($(grep -c ' passed$' "$first/counted") > 30))
    jq -e '.events[0].value > 0' "$first/report" >/dev/null
}

# They sleep most of the time.
jobs=()
for module in test_signal test_threading test_subprocess test_mmap; do
    same "$module" &
    jobs+=($!)
done
failed=0
for job in "${jobs[@]}"; do
    wait "$job" || failed=$((failed + 1))
done
((failed == 0))

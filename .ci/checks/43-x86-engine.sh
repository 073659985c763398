# shellcheck shell=bash
# The engine's trials of AVX-512, half precision and shadow stacks, which few machines can run.
if [[ $(uname -m) != x86_64 ]]; then
    echo "skipped: the guest needs x86-64"
    exit 0
fi
need genisoimage cpio gcc make jq

# The guest has no compiler, so a run on this machine leaves it the programs.
mkdir -p target/tmp
HWTALLY_TEST_PROGRAMS=$(mktemp -d "$PWD/target/tmp/programs.XXXXXX")
export HWTALLY_TEST_PROGRAMS
trap 'rm -rf "$HWTALLY_TEST_PROGRAMS"' EXIT
mapfile -t tests < <(cargo test --locked -p hwtally-cli --test engine --test in_process --no-run \
    --message-format json | jq -r 'select(.profile.test) | .executable')
((${#tests[@]} == 2))
# shellcheck disable=SC2016 # the inner shell expands these
trials=(sh -ec 'for test; do for word in avx512 shadow_stack; do $test --test-threads 1 $word; done; done' sh "${tests[@]}")
"${trials[@]}" >/dev/null

# Bochs loses a task's shadow stack when another task runs, so no task here preempts another.
chrt=$(command -v chrt)
scripts/x86-guest run --cpu sapphire_rapids --linux 6.12 --with "${tests[0]}" --with "${tests[1]}" \
    --with target/debug/hwtally --with crates/cli/tests/engine/guests --with "$HWTALLY_TEST_PROGRAMS" \
    "$chrt" --fifo 1 "${trials[@]}" | tee "$HWTALLY_TEST_PROGRAMS/log"
# None of the four runs may skip a trial, or find none.
[[ $(grep -cE ' [1-9][0-9]* passed; 0 failed; 0 ignored' "$HWTALLY_TEST_PROGRAMS/log") == 4 ]]

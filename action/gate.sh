#!/usr/bin/env bash
# Counts the benchmarks of a base commit and of the present one, in the same folder so that only the
# code differs, and compares them. action.yml has the inputs. The exit status is that of `hwtally compare`.
set -euo pipefail
: "${INPUT_COMMAND:?give the command that runs the benchmarks}"
base=${INPUT_BASE:-HEAD^}
results=$(mktemp -d -p "${RUNNER_TEMP:-${TMPDIR:-/tmp}}" hwtally.XXXXXX)

refuse() {
    printf 'error: %s\n  help: %s\n' "$1" "$2" >&2
    exit 2
}

git diff --quiet HEAD -- || refuse "files have changes that are not committed" "commit them, or make them in \`build\`"
commit=$(git rev-parse -q --verify --end-of-options "$base^{commit}") ||
    refuse "the clone has no commit $base" "give actions/checkout a fetch-depth of 2, or of 0 for another base"
present=$(git symbolic-ref -q --short HEAD || git rev-parse HEAD)

if ! command -v hwtally >/dev/null; then
    cargo install --locked --quiet --root "$results" --path "$(dirname "$0")/../crates/cli"
    PATH=$results/bin:$PATH
fi

# There were no changes, so any that this drops are the build's.
switch_to() {
    git checkout -q --force "$1" --
    git submodule -q update --recursive
}

# measure NAME: saves the suite of the checkout in the folder NAME.
measure() {
    local flags=(-o "$results/$1") words
    [[ ${INPUT_STACKS:-true} != true ]] || flags+=(--stacks)
    [[ -z ${INPUT_EVENTS-} ]] || flags+=(-e "$INPUT_EVENTS")
    bash -eo pipefail -c "${INPUT_BUILD-}" || refuse "the build of $1 failed" "mend it, or \`build\`"
    printf -v words '%q ' hwtally suite "${flags[@]}" --
    bash -eo pipefail -c "$words$INPUT_COMMAND" || refuse "the benchmarks of $1 failed" "mend them, or \`command\`"
}

trap 'switch_to "$present"' EXIT
switch_to "$commit"
measure base
switch_to "$present"
trap - EXIT
measure new

flags=(--format markdown)
while read -r limit; do
    [[ -z $limit ]] || flags+=(--limit "$limit")
done <<<"${INPUT_LIMITS:-estimated-cycles=1%}"
[[ ${INPUT_ALLOW_REMOVED-} != true ]] || flags+=(--allow-removed)
status=0
(cd "$results" && hwtally compare base new "${flags[@]}") >"$results/comparison.md" || status=$?
tee -a "${GITHUB_STEP_SUMMARY:-/dev/null}" <"$results/comparison.md"
echo "markdown=$results/comparison.md" >>"${GITHUB_OUTPUT:-/dev/null}"
exit $status

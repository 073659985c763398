# shellcheck shell=bash
# For the checks that run a manual's examples. They work in the current folder; $root is the checkout.
root=$PWD

# examples LANGUAGE PREFIX SUFFIX PAGE...: saves each block in that language as PREFIX, a number and SUFFIX.
examples() {
    awk -v fence="\`\`\`$1" -v prefix="$2" -v suffix="$3" \
        '/^```/ { file = $0 == fence ? prefix (++blocks) suffix : ""; next } file { print >file }' "${@:4}"
}

# Makes the programs and files that the commands take for granted.
furnish() {
    seq 1 20000 | tee big >FILE
    printf 'all:\n\t@true\n' >Makefile
    examples c walk .c "$root/docs/tutorial.md"
    cc -g -O1 -fno-inline -o walk walk1.c
    for name in COMMAND app program solver; do cp walk $name; done
    cp "$root/crates/cli/tests/samples/format-1/stat.json" run.json
    cp run.json out.rank0.json
    cp "$root/crates/cli/tests/samples/format-1/heat-map.json" cost.json
}

# commands_of PAGE...: prints the `hwtally` commands, but for those that need a process, a server, a cgroup, a suite, a library or a group of
# the reader's own.
commands_of() {
    awk '/^```/ { inside = $0 == "```sh" } inside && /^hwtally /' "$@" | grep -vE -- '-p 1234|system\.slice|\./server|suite .*(cargo|pytest|\./bench)|compare base new|linked-to-likwid|MINE\.txt'
}

# run_each FILE: every line must succeed.
run_each() {
    while read -r -u 3 command; do
        bash -c "$command" >printed 2>&1 || { echo "failed: $command" && cat printed && exit 1; }
    done 3<"$1"
    echo "$(wc -l <"$1") commands ran"
}

# compare_shown PAGE...: a block that begins with a prompt holds the whole output.
compare_shown() {
    awk '/^```/ { file = "" } /^\$ hwtally / { file = "shown-" ++blocks } file { print >file }' "$@"
    for block in shown-*; do
        bash -c "$(sed -n '1s/^\$ //p' "$block")" 2>&1 | diff -B - <(sed 1d "$block")
    done
}

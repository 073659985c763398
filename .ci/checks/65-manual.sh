# shellcheck shell=bash
# The manual's commands run as written, and print what it shows. Its Rust examples are doctests.
need gcc libc6-dev make man-db
cargo build --locked --release
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
PATH=$root/target/release:$work:$PATH
cd "$work" || exit

# What the examples take for granted.
seq 1 20000 | tee big >FILE
printf 'all:\n\t@true\n' >Makefile
awk '/^```/ { inside = $0 == "```c"; next } inside' "$root/docs/tutorial.md" | cc -g -O1 -fno-inline -x c -o walk -
for name in COMMAND app program solver; do cp walk $name; done
cp "$root/crates/cli/tests/samples/format-1/stat.json" run.json
cp "$root/crates/cli/tests/samples/format-1/heat-map.json" cost.json

pages=("$root/README.md" "$root"/docs/*/*.md)
# These need a process or a cgroup of the reader's own.
awk '/^```/ { inside = $0 == "```sh" } inside && /^hwtally /' "${pages[@]}" | grep -vE -- '-p 1234|system\.slice' >commands
hwtally man >hwtally.1
man -l hwtally.1 2>complaints | sed -n 's/^ *//; /^EXAMPLES/,$ { /^hwtally [a-z]/p }' | sed '/ compare /d' >>commands
diff /dev/null complaints
(($(wc -l <commands) > 25))
while read -r -u 3 command; do
    bash -c "$command" >printed 2>&1 || { echo "failed: $command" && cat printed && exit 1; }
done 3<commands

# A block that begins with a prompt holds the whole output.
awk '/^```/ { file = "" } /^\$ hwtally / { file = "shown-" ++blocks } file { print >file }' "${pages[@]}"
for block in shown-*; do
    bash -c "$(sed -n '1s/^\$ //p' "$block")" 2>&1 | diff -B - <(sed 1d "$block")
done

# shellcheck source=/dev/null
source <(hwtally completions bash)
(
    set +u
    COMP_WORDS=(hwtally stat --repeata) COMP_CWORD=2
    _hwtally hwtally --repeata stat
    [[ ${COMPREPLY[*]} == --repeatable ]]
)
echo "$(wc -l <commands) commands ran"

# shellcheck shell=bash
# The manual's commands run as written, and print what it shows. Its Rust examples are doctests.
need gcc libc6-dev make man-db valgrind
cargo build --locked --release
. .ci/manual.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
PATH=$root/target/release:$work:$PATH
cd "$work" || exit

furnish
pages=("$root/README.md" "$root"/docs/*/*.md)
commands_of "${pages[@]}" >commands
# The README's table has some more.
# shellcheck disable=SC2016 # the backticks are Markdown's
grep -o '`hwtally [a-z]* [^`]*`' "$root/README.md" | tr -d '`' | grep -vE 'PID|app\.(py|js)|cargo' >>commands
hwtally man >hwtally.1
man -l hwtally.1 2>complaints | sed -n 's/^ *//; /^EXAMPLES/,$ { /^hwtally [a-z]/p }' | sed '/ compare /d' >>commands
diff /dev/null complaints
(($(wc -l <commands) > 25))
run_each commands
compare_shown "${pages[@]}"

# shellcheck source=/dev/null
source <(hwtally completions bash)
(
    set +u
    COMP_WORDS=(hwtally stat --repeata) COMP_CWORD=2
    _hwtally hwtally --repeata stat
    [[ ${COMPREPLY[*]} == --repeatable ]]
)

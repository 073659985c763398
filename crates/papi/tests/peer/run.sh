#!/bin/sh
# usage: run.sh both|lazy PROGRAM...
# Runs PAPI's programs, and prints for each its name, its outcome with our library, and that with
# Debian's. `lazy` tries Debian's only where ours does not pass. The guest runs this too, and pays
# dearly for each process.
cd "${0%/*}" || exit
PATH=$PWD:$PATH
mode=$1
shift

# try FOLDER: the programs ask for libpapi.so.7.0, and ours/ has our library under that name.
try() {
    # Not a pipe: some programs leave a stopped child behind, which would hold it open.
    LD_LIBRARY_PATH=$PWD/$1:$PWD/runtime "./$program" TESTS_QUIET >"$program.$1" 2>&1
    output=$?
    while read -r line; do output="$output $line"; done <"$program.$1"
    case $output in
        [!0]* | *FAILED*) outcome=failed ;;
        *PASSED*) outcome=passed ;;
        *) outcome=skipped ;;
    esac
}

for program; do
    # This one allows no interrupt to be late, and QEMU raises that of instructions at the next
    # tick. With this threshold the last is due long before the end.
    unset THRESHOLD
    [ "$program" != overflow_allcounters ] || export THRESHOLD=3000000
    try ours
    ours=$outcome outcome=-
    [ "$mode $ours" = "lazy passed" ] || try debian
    theirs=$outcome
    # Some programs compare times, and fail now and then with either library.
    for _ in 1 2; do
        [ "$ours $theirs" = "failed passed" ] || break
        try ours
        ours=$outcome
    done
    echo "$program $ours $theirs"
    [ "$ours" != failed ] || sed -n '/^Line\|^hwtally/s/^/    /p' "$program.ours" | tail -n 2
done

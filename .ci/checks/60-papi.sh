# shellcheck shell=bash
# The PAPI interface against Debian's PAPI: its header, its answers and its own tests. LIKWID's too.
need libpapi-dev papi-examples papi-tools cbindgen-web pkg-config make g++ jq gfortran cmake likwid
need qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross cpio
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

scripts/papi-header | diff -u crates/papi/include/papi.h - ||
    { echo "run: scripts/papi-header >crates/papi/include/papi.h" >&2; exit 1; }
scripts/papi-abi.py
scripts/papi-suite.py host --quick
scripts/pmu-guest setup
# The guest takes a second or more for each program, so here it runs a few for each kind of call.
scripts/papi-suite.py guest --quick all_native_events attach3 attach_cpu case2 cmpinfo code2name \
    describe disable_component exec first fork2 hwinfo inherit johnmay2 low-level mendes-alt \
    multiattach multiplex1 overflow_allcounters overflow_index overflow_one_and_read \
    overflow_pthreads overflow_single_event overflow_twoevents papi_tot_cyc papi_tot_ins pthread_hl \
    pthrtough realtime reset reset_multiplex second thrspecific zero_attach zero_fork

cargo build --locked --release -p hwtally-cli
built=$(realpath "${CARGO_TARGET_DIR:-target}/release")
exported() { nm -D --defined-only "$1" | grep -o ' PAPI_.*\| papif_.*' | sort; }
diff <(exported "$(cc -print-file-name=libpapi.so)") <(exported "$built/libhwtally_papi.so")
diff <(exported "$built/libhwtally_papi.so" | sed -n 's/papif_.*[^_]$/\U&/p' | sort) \
    <(nm -D "$built/libhwtally_papi.so" | grep -o ' PAPIF_.*' | sort)

# A program that is already linked to Debian's library gets the same answers from ours.
cc crates/papi/tests/peer/codes.c -lpapi -o "$work/codes"
diff <(timeout 60 "$work/codes") <(LD_PRELOAD=$built/libhwtally_papi.so "$work/codes")

# The manual's examples: as C with the shared library, and as C++ with the static one.
awk -v to="$work/example" '/^```c$/ { n++; on = 1; next } /^```/ { on = 0 } on { print >(to n ".c") }' docs/guides/papi.md
read -ra flags <<<"$(PKG_CONFIG_PATH=$built pkg-config --cflags --libs --static hwtally-papi)"

# The engine counts an OpenMP team, whether its idle threads spin or sleep, and under `stat` too.
if [[ $(uname -m) == x86_64 ]]; then
    cc -O1 -fopenmp crates/papi/tests/peer/openmp.c "${flags[@]}" -Wl,-rpath,"$built" -o "$work/openmp"
    team() { HWTALLY_SOURCE=emulated timeout 120 "$@" | uniq; }
    [[ $(team "$work/openmp") == 100000 ]]
    for option in inherit process; do
        [[ $(OMP_WAIT_POLICY=active team "$work/openmp" $option) == 400000 ]]
        [[ $(OMP_WAIT_POLICY=passive team "$work/openmp" $option) == 400000 ]]
        [[ $(team "$built/hwtally" stat -e instructions "$work/openmp" $option) == 400000 ]]
    done
fi

# Projects find what is installed, even after a move, and their programs work.
scripts/papi-install "$work/first" "$built"
mv "$work/first" "$work/prefix"
cmake -S crates/papi/tests/peer/project -B "$work/project" -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build "$work/project" >/dev/null
read -ra installed <<<"$(PKG_CONFIG_PATH=$work/prefix/lib/pkgconfig pkg-config --cflags --libs papi)"
cc crates/papi/tests/peer/release.c "${installed[@]}" -o "$work/release"
LD_LIBRARY_PATH=$work/prefix/lib "$work/release"
"$work/project/release"

# Markers reach `stat`: linked to our library, or to Debian's LIKWID with ours preloaded.
calls() { "$built/hwtally" stat --format json -o "$work/regions.json" -- "$@" && jq '.regions[] | select(.name == "fill").calls' "$work/regions.json"; }
cc crates/papi/tests/peer/project/markers.c -llikwid -o "$work/markers"
[[ $(calls "$work/project/fortran") == 1 ]]
[[ $(calls "$work/project/markers") == 3 ]]
[[ $(calls env LD_PRELOAD="$built/libhwtally_papi.so" "$work/markers") == 3 ]]
for model in skylake:skylake ICX:icelakex zen3:amdzen3; do
    for group in /usr/share/likwid/perfgroups/"${model%:*}"/*.txt; do
        "$built/hwtally" plan --cpu "${model#*:}" --definitions "$group" "$(basename "$group" .txt)" >/dev/null
    done
done

cd "$work" || exit
cc -Wall -Werror example1.c "${flags[@]}" -Wl,-rpath,"$built" -o shared
c++ -Wall -Werror -x c++ example1.c "${flags[@]/#-lhwtally_papi/-l:libhwtally_papi.a}" -Wl,-S -o static
for program in shared static; do ./$program | grep -E '^[0-9]{7} instructions \(exact'; done
sed 's/hwtally_region_begin(/hwtally_region guard(/; /hwtally_region_end/d' example2.c >example2.cpp
for source in example2.c example2.cpp; do
    gcc -Wall -Werror -fno-exceptions $source "${flags[@]}" -Wl,-rpath,"$built" -o regions
    HWTALLY_OUTPUT=regions.json ./regions
    jq -e '.regions[0] | .name == "parse" and .calls == 3 and .events[0].value > 9000' regions.json
done
cc -Wall -Werror example3.c "${flags[@]}" -Wl,-rpath,"$built" -o map
./map
test -s cost.png

# PAPI's own script reads our regions.
papi_hl_output_writer --source papi_hl_output --format json --type summary >/dev/null
jq -e '.rows["Region count"] == 1 and .rows.PAPI_TOT_INS > 1e6' papi_sum.json

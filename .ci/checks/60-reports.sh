# shellcheck shell=bash
# The ray tracer's map, real MPI ranks merged, and the page: its script's types and style, and its views in browsers.
need chromium firefox-esr openmpi-bin jq
command -v npm >/dev/null || need npm
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cargo run --release --example raytrace -- "$work"
cargo build --locked --release
hwtally=target/release/hwtally
# That test executable doubles as several programs with regions.
programs=$(cargo test --workspace --no-run --message-format json | jq -r 'select(.target.name? == "stat").executable')

# holds FILE FILTER [JQ OPTIONS]
holds() { jq -e "${@:3}" "$2" "$1" >/dev/null || { echo "not true of $1: $2" && head -c 3000 "$1" && false; }; }

# The glass ball in the middle costs far more than the sky in the corner.
holds "$work/instructions.json" '.layers[0] | .status == "exact" and (.values | length == 153600
    and all(. > 0) and .[160 * 480 + 240] > 20 * .[0]) and .value == (.values | add)'

HWTALLY_EVENTS=page-faults HWTALLY_OUTPUT=$work/ranks/out.json mpirun --allow-run-as-root --oversubscribe \
    --mca plm isolated --mca oob_tcp_if_include lo --mca btl self -np 4 "$programs" --be-program rank
$hwtally report "$work/ranks"
$hwtally report "$work/ranks" --format json >"$work/merged.json"
holds "$work/merged.json" '[.processes[].rank] == [0, 1, 2, 3] and [.regions[].calls] == [4, 1]
    and (.regions[0].events[0] | (.greatest_in | startswith("rank 3"))
        and ([.value, .per_process.min, .per_process.max | . / 100 | floor] == [100, 10, 40]))'

# shellcheck disable=SC2016 # the inner shell expands these
$hwtally stat -e page-faults -I 5 --format json -o "$work/nested.json" -- \
    sh -c '"$0" --be-program nested && "$0" --be-program names' "$programs"

page=$PWD/.ci/page
npm ci --prefix "$page" --ignore-scripts --no-audit --no-fund --loglevel error
PATH=$page/node_modules/.bin:$PATH
scripts=(crates/cli/src/report/html/script/*.js .ci/page/*.js)
tsc -p "$page"
eslint -c "$page/eslint.config.js" "${scripts[@]}"
prettier --config "$page/package.json" --check "${scripts[@]}"

# The engine makes the profiles.
[[ $(uname -m) == x86_64 ]] || { echo "skipped the browsers: the engine needs x86-64" && exit 0; }
cc -g -O2 -o "$work/busy" "$page/busy.c"
HWTALLY=$PWD/$hwtally env -C "$work" node --test-reporter spec "$page/page.test.js"

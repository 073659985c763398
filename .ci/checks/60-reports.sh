# shellcheck shell=bash
# The ray tracer's map, real MPI ranks merged, and the report's page in a browser.
need chromium openmpi-bin jq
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
$hwtally stat -e page-faults -I 5 --format json -o "$work/run.json" -- \
    sh -c '"$0" --be-program nested && "$0" --be-program names' "$programs"
$hwtally report "$work/run.json" "$work/instructions.json" --html "$work/page.html"
printf '<script>%s</script>' "$(<.ci/programs/use-the-page.js)" >>"$work/page.html"
browser=(chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --user-data-dir="$work/profile" --window-size='1200,900')
((EUID != 0)) || browser+=(--no-sandbox)
for scheme in '0 rgb(20, 24, 29)' '1 rgb(255, 255, 255)'; do
    timeout 120 "${browser[@]}" --blink-settings=preferredColorScheme="${scheme%% *}" --dump-dom \
        "file://$work/page.html" 2>"$work/browser.log" >"$work/dom" || { cat "$work/browser.log" && false; }
    title=$(grep -m1 -oP '(?<=<title>)[^<]*' "$work/dom")
    printf %b "${title//%/\\x}" >"$work/saw.json"
    # shellcheck disable=SC2016 # these are jq's variables
    holds "$work/saw.json" '.paper == $paper and .scripts == 2 and .fetched == 0
        and .first[:4] == ["outer", "zebra", "apple", "zebra"] and .descending[:4] == .first[:4]
        and .ascending[-4:] == ["outer", "apple", "zebra", "zebra"] and .folded == .ascending[:-3]
        and (.first | any(. == "</script><script>alert(1)</script>") and any(length == 10000))
        and (.interval | test("^0.000 s to .*exact"))
        and (.cell | gsub(","; "")) == "(240 160): \($map[0].layers[0].values[160 * 480 + 240])"
        and (.legend | test("branches per cell") and test("logarithmic"))' \
        --arg paper "${scheme#* }" --slurpfile map "$work/instructions.json"
done

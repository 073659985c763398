# shellcheck shell=bash
# Away from the checkout, the program installs from git and from the packaged crates, and does the
# main job. The builds are unoptimised, and reuse the dependencies that are built already.
need jq
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
target=$PWD/target
seq 1 20000 >"$work/file"

# install_and_count NAME CARGO-INSTALL-ARGUMENTS...
install_and_count() {
    (cd "$work" && cargo install --debug --target-dir "$target" --root "$work/$1" "${@:2}")
    "$work/$1/bin/hwtally" stat --format json -o "$work/$1.json" -- gzip -kf "$work/file"
    gzip -t "$work/file.gz"
    jq -e '.events[] | select(.name == "instructions") | .value > 1e6' "$work/$1.json"
    "$work/$1/bin/hwtally" encode --cpu skylake l2_rqsts.miss | grep -q 0x
}

git init -q "$work/repository"
git ls-files -z | xargs -0 cp --parents -t "$work/repository"
git -C "$work/repository" add -A
git -C "$work/repository" -c user.name=CI -c user.email= commit -qm Snapshot
install_and_count from-git --locked --git "file://$work/repository" hwtally-cli

crates=(hwtally hwtally-cli hwtally-engine hwtally-pmu hwtally-profile hwtally-report)
cargo package --locked --no-verify --allow-dirty --target-dir "$work/packed" "${crates[@]/#/--package=}"
# A package has none of the workspace's profile, without which every dependency would be built again.
settings=(--config 'profile.dev.debug="line-tables-only"' --config profile.dev.package.iced-x86.opt-level=2
    --config profile.dev.package.iced-x86.debug-assertions=false)
for crate in "${crates[@]}"; do
    mkdir "$work/$crate"
    tar -xzf "$work/packed/package/$crate"-[0-9]*.crate -C "$work/$crate" --strip-components 1
    [[ $crate == hwtally-cli ]] || settings+=(--config "patch.crates-io.$crate.path='$work/$crate'")
done
install_and_count from-crates --locked --path "$work/hwtally-cli" "${settings[@]}"

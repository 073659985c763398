# shellcheck shell=bash
# What pmu-guest and x86-guest share. Each first sets $guest to the prefix of its variables.
umask 022

self=${0##*/}
tmp='' emulator=''
trap '[[ -z $emulator ]] || kill "$emulator" 2>/dev/null || :; rm -rf "$tmp"' EXIT

die() { echo "$self: $*" >&2; exit 125; }
quote() { local a; for a; do printf "'%s' " "${a//\'/\'\\\'\'}"; done; }
pack() { (cd "$1" && find . -print0 | cpio --quiet -0 -o -H newc -R "$2"); }
rustup_has() { [[ $(rustup target list --installed 2>/dev/null) == *$1* ]]; }

# setting NAME DEFAULT: the value of this guest's variable.
setting() { local name=${guest:?}_$1; echo "${!name:-$2}"; }

cache=$(realpath -m "$(setting CACHE "${XDG_CACHE_HOME:-$HOME/.cache}/$self")")

require() {
    local tool
    for tool; do command -v "$tool" >/dev/null || die "$tool is missing (see the top of $0)"; done
}

# cached NAME COMMAND...: unless the cache has NAME, has COMMAND make it as $tmp/made. It is moved
# into place last and under a lock, so a setup can be interrupted, or run twice at once.
cached() {
    [[ ! -e $cache/$1 ]] || return 0
    mkdir -p "$cache"
    {
        flock 9
        [[ ! -e $cache/$1 ]] || return 0
        tmp=$(mktemp -d "$cache/tmp.XXXXXX")
        "${@:2}" >&2
        mv "$tmp/made" "$cache/$1"
        rm -rf "$tmp"
    } 9>"$cache/$1.lock"
}

# private_apt ARCHITECTURE [SUITE]: points $apt at private state, for the machine's sources or
# another suite of its Debian mirror. The machine's hooks are not run.
private_apt() {
    local dir=$tmp/apt-$1${2-} mirror
    mkdir -p "$dir"/{lists,archives}/partial
    : >"$dir/status"
    cat >"$dir/conf" <<END
#clear APT::Architectures;
#clear APT::Update;
#clear DPkg;
#clear Acquire::IndexTargets::deb::DEP-11;
APT { Architecture "$1"; Architectures { "$1"; }; Sandbox::User "$(id -un)"; };
Acquire::Languages "none";
Dir { Cache "$dir"; Log "$dir"; State "$dir"; State::status "$dir/status"; };
END
    if [[ ${2-} ]]; then
        private_apt "$1"
        # shellcheck disable=SC2016
        mirror=$(apt-get "${apt[@]}" indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
        [[ $mirror ]] || die "apt has no Debian mirror"
        echo "deb $mirror $2 main" >"$dir/sources.list"
        echo "Dir::Etc { sourcelist \"$dir/sources.list\"; sourceparts \"-\"; };" >>"$dir/conf"
    fi
    apt=(-c "$dir/conf") archives=$dir/archives
    apt-get "${apt[@]}" -qq update
}

# depends PACKAGE PATTERN: those of its dependencies whose names begin so.
depends() {
    apt-cache "${apt[@]}" depends "$1" | awk -v want="^($2)" '/Depends:/ && $2 ~ want { print $2 }' | grep . ||
        die "apt has no $1 that depends on $2"
}

# Unpacks what apt has fetched into this folder, less what no guest needs.
unpack_archives() {
    local deb
    for deb in "$archives"/*.deb; do dpkg-deb -x "$deb" "$1" && rm "$deb" || exit; done
    rm -rf "$1"/usr/share/{doc,man,locale,perl} "$1"/usr/lib/{python*,*/perl*,*/gconv,*/*.a}
}

# unpack DIR PACKAGE...: unpacks just these packages.
unpack() {
    (cd "$archives" && apt-get "${apt[@]}" -qq download "${@:2}")
    unpack_archives "$1"
}

# unpack_with_dependencies DIR PACKAGE...
unpack_with_dependencies() {
    apt-get "${apt[@]}" -qq --download-only --no-install-recommends install "${@:2}"
    unpack_archives "$1"
}

# Packs $tmp/base, which holds busybox, as the root of a system.
pack_base() {
    mkdir -p "$tmp"/base/{bin,dev,etc,proc,sys,tmp}
    [[ -e $tmp/base/bin/busybox ]] || ln -s /usr/bin/busybox "$tmp/base/bin/"
    printf '%s\n' root:x:0:0::/:/bin/sh user:x:1000:1000::/tmp:/bin/sh >"$tmp/base/etc/passwd"
    pack "$tmp/base" 0:0
}

# conda_rust PACKAGE...: makes a toolchain from conda-forge's packages, with these besides.
conda_rust() {
    local packages=(rust "rust-std-$(uname -m)-unknown-linux-gnu" "$@")
    require micromamba
    # --no-deps leaves out conda's own C toolchain (1 GB); the system's is used.
    micromamba create -y -q --no-deps -r "$tmp/mamba" -p "$tmp/made" \
        --override-channels -c conda-forge "${packages[@]/%/=1.94.0}"
}

# job COMMAND...: sets $command, and adds the programs that it needs to $files.
job() {
    local name
    (($#)) || usage
    command=("$@")
    # Cargo tells a test where its package's programs are.
    for name in ${!CARGO_BIN_EXE_@}; do files+=("${!name}"); done
    [[ -f $1 ]] || return 0
    command[0]=$(realpath -s -- "$1")
    files+=("$1")
}

# stage USER PORT PREPARE END: makes $tmp/root, with $files and an init that runs PREPARE, $command
# as USER, and END. Serial ports from number PORT on carry stdout, stderr and the exit status.
stage() {
    local name
    # Files and the working directory keep their paths, so paths compiled into tests hold.
    tmp=$(mktemp -d)
    mkdir -p "$tmp/root$PWD"
    for name in "${files[@]}"; do
        name=$(realpath -s -- "$name")
        mkdir -p "$tmp/root${name%/*}"
        cp -RLT "$name" "$tmp/root$name"
    done
    {
        for name in ${!RUST_@} ${!HWTALLY_TEST_@} ${CARGO_MANIFEST_DIR+CARGO_MANIFEST_DIR}; do
            echo "export $(quote "$name=${!name}")"
        done
        echo "export $guest=1 PATH=/usr/bin:/bin; cd $(quote "$PWD") && exec $(quote "${command[@]}")"
    } >"$tmp/root/job"
    cat >"$tmp/root/init" <<END
#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
mount -t tracefs tracefs /sys/kernel/tracing; mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo +pids >/sys/fs/cgroup/cgroup.subtree_control # perf events follow no cgroup before this
ln -s /proc/self/fd /dev/fd; chmod 1777 /tmp; ifconfig lo up
$3
sysctl -qw kernel.perf_event_paranoid=2 $(setting SYSCTL '')
exec 3>/dev/ttyS$2 4>/dev/ttyS$(($2 + 1)) 5>/dev/ttyS$(($2 + 2))
flush() { for fd in 3 4 5; do stty 115200 raw -echo <&\$fd; done; } # stty waits for pending output
flush; status=0
su $1 -c '. /job' </dev/null >&3 2>&4 3>&- 4>&- 5>&- || status=\$?
flush; echo \$status >&5; flush
$4
END
    chmod +x "$tmp/root/init"
}

# emulate COMMAND...: runs an emulator in $tmp, where it writes the files console, out, err and
# status. Passes the job's output on as it comes, and exits with its status.
emulate() {
    local status=0 log
    touch "$tmp"/{console,out,err,status}
    env -C "$tmp" timeout -k 5 "$(setting TIMEOUT 300)" "$@" </dev/null >"$tmp/emulator" 2>&1 &
    emulator=$!
    tail -c +1 -f -s 0.05 --pid=$emulator "$tmp/out" &
    tail -c +1 -f -s 0.05 --pid=$emulator "$tmp/err" >&2 &
    wait $emulator 2>/dev/null || status=$?
    emulator=''
    wait
    log=$(setting LOG '')
    [[ -z $log ]] || cp "$tmp/console" "$log"
    [[ ! -s $tmp/status ]] || exit "$(<"$tmp/status")"
    { tail -n 8 "$tmp/emulator"; tail -n 40 "$tmp/console"; } >&2
    ((status == 124 || status == 137)) || die "the guest stopped without an exit status"
    echo "$self: timed out" >&2
    exit 124
}

# cargo_in_guest TARGET ARGS...: runs Cargo, which starts that target's programs through `run`.
cargo_in_guest() {
    local target=${1^^}
    # Cargo splits the runner at spaces, so this script is found through PATH.
    PATH=$PATH:$(dirname "$(realpath -s "$0")")
    exec env "${guest}_CACHE=$cache" "CARGO_TARGET_${target//-/_}_RUNNER=$self run $(setting RUN '')" cargo "${@:2}"
}

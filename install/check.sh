#!/usr/bin/env bash
# Installs the last commit as a user would, outside the checkout: from a git URL, and from what
# `cargo package` makes. docs/install.md lists the checks.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
cargo=${CARGO:-cargo}
work=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server"; rm -rf "$work"' EXIT

# Every build is unoptimised and shares one target directory, so each dependency is built once.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}/install-check
# Cargo takes an earlier check's build of a git source for fresh, whatever its commit.
rm -rf "$CARGO_TARGET_DIR"/debug/.fingerprint/perfkit-*
cat >"$work/cheap.toml" <<'END'
[profile.dev]
debug = false
incremental = false
[profile.dev.package."*"]
opt-level = 0
debug-assertions = true
overflow-checks = true
[profile.test]
opt-level = 0
END
config=(--config "$work/cheap.toml")

step() { printf '\n== %s\n' "$*"; }
fail() { echo "error: $*" >&2; exit 1; }
readme_block() { awk -v fence='```'"$1" '$0 == fence {on = 1; next} on && /^```/ {exit} on' "$work/repo/README.md"; }

# A new crate with the README's lines, in which perfkit comes from the source $2.
new_crate() {
    "$cargo" new --quiet --vcs none --name shop "$work/$1"
    cd "$work/$1"
    mkdir tests
    cp "$root/install/shop.rs" src/main.rs
    readme_block rust >tests/perf.rs
    readme_block toml | sed "s|^perfkit = .*|perfkit = $2|" >>Cargo.toml
}

# Runs a command that must make a run of its own, in which $1 requests succeed.
passes() {
    local count=$1 out
    shift
    out=$(mktemp -d -p "$work")
    PERF_OUT=$out "$@"
    grep -q "\"ok\": $count," "$out/run.json" || fail "\`$*\` did not record $count successes"
}

check_library() {
    local planned=5000 unwanted
    passes $planned "$cargo" test "${config[@]}" --features perf --test perf
    passes $planned "$cargo" nextest run "${config[@]}" --features perf
    "$cargo" tree "${config[@]}" --prefix none --edges normal,build,dev >tree.txt
    grep -q '^perfkit v' tree.txt || fail "perfkit is not in the dependency tree"
    # libtest-mimic reads the test command line with clap, so clap itself is expected.
    unwanted='^(sqlx|libsqlite3-sys|rmcp|clap_complete|perfkit-cli|jsonwebtoken|reqwest|agent)'
    ! grep -E "$unwanted" tree.txt || fail "the library pulls in the crates above"
    "$cargo" tree "${config[@]}" --prefix none --edges normal,build,dev --format '{p} {f}' >tree.txt
    ! grep -E '^rustls v.*\b(ring|aws.lc.rs)\b' tree.txt || fail "the library picks a rustls provider"
}

# Loads the crate's own server with the perfkit that is installed in $1.
check_command() {
    PORT=0 "$CARGO_TARGET_DIR/debug/shop" >"$1/url" &
    server=$!
    until [[ -s $1/url ]]; do kill -0 "$server" && sleep 0.1; done
    "$1/bin/perfkit" run "$(cat "$1/url")/checkout" --rate 20/s --duration 1s \
        --threshold 'count>=20' --out "$1/run"
    grep -q uPlot "$1/run/report.html" || fail "the report has no charts"
    kill "$server"
    server=
}

git clone --quiet "$root" "$work/repo"
commit=$(git -C "$work/repo" rev-parse HEAD)
cd "$work"

step "From a git URL: the library"
new_crate from-git "{ git = \"file://$work/repo\", rev = \"$commit\" }"
check_library

step "From a git URL: the command"
"$cargo" install "${config[@]}" --debug --locked --root "$work/git-bin" \
    --git "file://$work/repo" --rev "$commit" perfkit-cli
check_command "$work/git-bin"

step "Packaging"
cd "$work/repo"
"$cargo" package --no-verify --target-dir "$work/packed" -p perfkit-report -p perfkit -p perfkit-cli
echo '[patch.crates-io]' >"$work/registry.toml"
for name in perfkit-report perfkit perfkit-cli; do
    mkdir -p "$work/crates/$name"
    tar -xzmf "$work/packed/package/$name"-[0-9]*.crate --strip-components 1 -C "$work/crates/$name"
    for file in README.md LICENSE-MIT LICENSE-APACHE; do
        [[ -s $work/crates/$name/$file ]] || fail "the package $name has no $file"
    done
    [[ $name == perfkit-cli ]] || echo "$name.path = \"$work/crates/$name\"" >>"$work/registry.toml"
done
# The unpacked packages stand in for the registry, and the sources are out of their reach.
config+=(--config "$work/registry.toml")
cd "$work"
find repo -mindepth 1 -maxdepth 1 ! -name README.md -exec rm -rf {} +

step "From the packages: the library"
new_crate from-packages '"*"'
check_library

step "From the packages: the command"
"$cargo" install "${config[@]}" --debug --root "$work/packages-bin" --path "$work/crates/perfkit-cli"
check_command "$work/packages-bin"

step "Beside the other crypto providers"
mkdir src/bin
cp "$root/install/tls-shop.rs" src/bin
cp "$root/install/crypto.rs" tests/perf.rs
sed -i '/^\[dependencies\]/r /dev/stdin' Cargo.toml <<'END'
jsonwebtoken = { version = "12", default-features = false, features = ["rust_crypto"] }
rustls = { version = "0.23", default-features = false, features = ["ring", "std"] }
serde_json = "1"
END
passes 20 "$cargo" test "${config[@]}" --features perf --test perf

step "perfkit installs and runs"

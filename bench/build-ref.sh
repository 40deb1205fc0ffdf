#!/bin/sh
# Builds the perfkit command of a git ref under a cache folder, once for each commit, and prints its
# path. Without git or the ref it prints a note on standard error, and no path.
set -eu

ref=${1:?usage: build-ref.sh REF FOLDER}
cache=${2:?usage: build-ref.sh REF FOLDER}

if ! commit=$(git rev-parse --verify --quiet --end-of-options "$ref^{commit}" 2>/dev/null); then
    echo "note: git is missing or has no commit \`$ref\`, so no earlier build is measured" >&2
    exit 0
fi

folder=$cache/$commit
if [ ! -x "$folder/perfkit" ]; then
    # The sources are unpacked afresh, since an earlier try may have been cut short.
    rm -rf "$folder/source"
    mkdir -p "$folder/source"
    git archive --output "$folder/source.tar" "$commit"
    tar -x -f "$folder/source.tar" -C "$folder/source"
    cargo build --release --locked -p perfkit-cli \
        --manifest-path "$folder/source/Cargo.toml" --target-dir "$folder/target" >&2
    mv "$folder/target/release/perfkit" "$folder/perfkit"
    rm -rf "$folder/source" "$folder/source.tar" "$folder/target"
fi
echo "$folder/perfkit"

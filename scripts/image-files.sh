#!/usr/bin/env bash
# Builds a statically linked earmark for this machine's architecture, and lays out the image's files in a new
# directory. release.sh and the Dockerfile both use it, so they make the same image.
#
#   scripts/image-files.sh DIRECTORY [CARGO_BUILD_FLAG...]
set -euo pipefail

die() {
  echo "image-files.sh: $*" >&2
  exit 1
}

repo=$(cd "$(dirname "$0")/.." && pwd)
files=${1:?name a new directory for the files}
[[ ! -e $files ]] || die "$files exists: name a new directory"
target=$(rustc --print host-tuple)
[[ $target == *-linux-* ]] || die "the image needs a Linux binary, and this is $target: build the Dockerfile instead"

# With --target, the flag spares procedural macros, which cannot be static.
unset CARGO_ENCODED_RUSTFLAGS
RUSTFLAGS='-C target-feature=+crt-static' cargo build --manifest-path "$repo/Cargo.toml" --target-dir "$repo/target" \
  --locked --release --target "$target" --bin earmark "${@:2}"
binary=$repo/target/$target/release/earmark
headers=$(readelf --program-headers "$binary")
[[ $headers != *INTERP* ]] || die "$binary is not statically linked"

install -D -m 755 "$binary" "$files/usr/local/bin/earmark"
install -D -m 644 "$repo/LICENSE" "$files/usr/share/doc/earmark/LICENSE"
# `earmark exec` writes a kubeconfig there.
install -d -m 1777 "$files/tmp"

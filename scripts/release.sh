#!/usr/bin/env bash
# Makes what a release publishes, for this machine's architecture, in target/dist. It needs Linux, and no Docker.
#
#   scripts/release.sh [CARGO_BUILD_FLAG...]
#
#   earmark-VERSION-linux-ARCH.tar.gz    the static binary, its licence, man pages and completions
#   earmark-VERSION-linux-ARCH.oci.tar   the image: skopeo copy oci-archive:FILE docker://REGISTRY/earmark:VERSION
#   earmark-VERSION.tgz                  the chart
#   SHA256SUMS
#
# scripts/check-release.sh then tries them on a node.
set -euo pipefail
umask 022
cd "$(dirname "$0")/.."

case $(uname -m) in
  x86_64) arch=amd64 ;;
  aarch64) arch=arm64 ;;
  *) echo "release.sh: releases are for amd64 and arm64, and this is $(uname -m)" >&2 && exit 1 ;;
esac
epoch=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
helm=$(scripts/tools.sh helm)
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

# archive DIRECTORY MEMBER...: prints a tar archive that depends only on the files' names, modes and contents.
archive() {
  tar --create --sort name --mtime "@$epoch" --owner 0 --group 0 --numeric-owner --directory "$@"
}

sha256() {
  sha256sum <"$1" | cut -d' ' -f1
}

# blob TYPE: stores stdin in the image, and prints the fields of its descriptor.
blob() {
  local digest
  cat >"$tmp/blob"
  digest=$(sha256 "$tmp/blob")
  printf '"mediaType": "application/vnd.oci.image.%s", "digest": "sha256:%s", "size": %d' \
    "$1" "$digest" "$(wc -c <"$tmp/blob")"
  mv "$tmp/blob" "$tmp/image/blobs/sha256/$digest"
}

# The settings are the Dockerfile's.
make_image() {
  local layer config manifest
  mkdir -p "$tmp/image/blobs/sha256"
  archive "$tmp/files" tmp usr >"$tmp/layer.tar"
  layer=$(gzip -9 --no-name <"$tmp/layer.tar" | blob layer.v1.tar+gzip)
  config=$(
    blob config.v1+json <<END
{"architecture": "$arch", "os": "linux", "created": "$(date --utc --date "@$epoch" +%FT%TZ)",
 "config": {"User": "65532:65532", "Env": ["PATH=/usr/local/bin"],
  "Entrypoint": ["/usr/local/bin/earmark"], "Cmd": ["serve"],
  "Labels": {"org.opencontainers.image.title": "earmark", "org.opencontainers.image.licenses": "Apache-2.0"}},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256 "$tmp/layer.tar")"]}}
END
  )
  manifest=$(
    blob manifest.v1+json <<END
{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "config": {$config}, "layers": [{$layer}]}
END
  )
  cat >"$tmp/image/index.json" <<END
{"schemaVersion": 2, "manifests": [{$manifest, "platform": {"architecture": "$arch", "os": "linux"},
  "annotations": {"org.opencontainers.image.ref.name": "$version"}}]}
END
  echo '{"imageLayoutVersion": "1.0.0"}' >"$tmp/image/oci-layout"
  archive "$tmp/image" oci-layout index.json blobs >"$tmp/dist/$name.oci.tar"
}

make_tarball() {
  mkdir -p "$tmp/$name/completions"
  cp "$earmark" LICENSE "$tmp/$name"
  "$earmark" reference --man "$tmp/$name/man/man1"
  "$earmark" completions bash >"$tmp/$name/completions/earmark.bash"
  "$earmark" completions zsh >"$tmp/$name/completions/_earmark"
  "$earmark" completions fish >"$tmp/$name/completions/earmark.fish"
  archive "$tmp" "$name" | gzip -9 --no-name >"$tmp/dist/$name.tar.gz"
}

scripts/image-files.sh "$tmp/files" "$@"
earmark=$tmp/files/usr/local/bin/earmark
version=$("$earmark" --version | cut -d' ' -f2)
name=earmark-$version-linux-$arch

mkdir "$tmp/dist"
make_image
make_tarball
KUBECONFIG=/dev/null "$helm" package --destination "$tmp/dist" manifests/chart >/dev/null
(cd "$tmp/dist" && sha256sum "$name.tar.gz" "$name.oci.tar" "earmark-$version.tgz" >SHA256SUMS)

rm -rf target/dist
mv "$tmp/dist" target/dist
du -h target/dist/*

#!/usr/bin/env bash
# Installs earmark as its users do, from a git URL (the last commit) and from the packaged crate. Each binary
# must then do the main job, also as a kubectl plugin. The chart in the crate must package and render.
# It makes release builds, so it is not part of CI.
#
#   scripts/check-package.sh [CARGO_INSTALL_FLAG...]    such as --debug
#
# Set CARGO_BUILD_BUILD_DIR to reuse the dependencies that a build folder already holds.
set -euo pipefail

repo=$(cd "$(dirname "$0")/.." && pwd)
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
export CARGO_BUILD_BUILD_DIR=${CARGO_BUILD_BUILD_DIR:-$repo/target/check-package}
kubectl=$("$repo/scripts/tools.sh" kubectl)
helm=$("$repo/scripts/tools.sh" helm)

# install CARGO_INSTALL_ARGUMENT...: cargo would take the build folder's earlier earmark for this one.
install() {
  for profile in dev release; do
    cargo clean --quiet --manifest-path "$repo/Cargo.toml" --target-dir "$tmp/target" --package earmark --profile $profile
  done
  cargo install --locked --color never "$@" 2>&1 | tee "$tmp/install.log"
  grep -q 'Compiling earmark' "$tmp/install.log" || {
    echo "check-package.sh: cargo reused an earlier binary: remove $CARGO_BUILD_BUILD_DIR" >&2
    exit 1
  }
}

# check ROOT: the binary that was installed there.
check() {
  "$repo/examples/demo.sh" "$1/bin/earmark"

  # The demo again, with every call of earmark going through kubectl.
  ln -s earmark "$1/bin/kubectl-earmark"
  printf '#!/usr/bin/env bash\nPATH=%q:%s exec %q earmark "$@"\n' "$1/bin" "\$PATH" "$kubectl" >"$1/as-plugin"
  chmod +x "$1/as-plugin"
  "$repo/examples/demo.sh" "$1/as-plugin"
}

cd "$tmp"
echo "== From a git URL"
git clone --quiet --bare "$repo" earmark.git
install --root from-git --git "file://$tmp/earmark.git" "$@" earmark
check "$tmp/from-git"

echo "== From the packaged crate"
git clone --quiet earmark.git checkout
(cd checkout && cargo package --locked --no-verify --target-dir "$tmp/target")
rm -rf checkout
tar -xf target/package/earmark-*.crate
install --root from-crate --path earmark-*/ "$@"
check "$tmp/from-crate"

echo "== The crate's chart, packaged"
export KUBECONFIG=/dev/null
"$helm" lint --strict earmark-*/manifests/chart
"$helm" package --destination chart earmark-*/manifests/chart
"$helm" template earmark chart/earmark-*.tgz | grep -c '^kind: MutatingWebhookConfiguration$'

echo "== Both installations work"

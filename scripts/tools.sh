#!/usr/bin/env bash
# Prints the path of each named tool, one a line, installing those that are not there yet.
#
#   scripts/tools.sh etcd kube-apiserver kube-controller-manager kubectl helm helm3 opa promtool
#   scripts/tools.sh openssl script time
#   scripts/tools.sh kube-scheduler kubelet kube-proxy containerd containerd-shim-runc-v2 ctr
#   scripts/tools.sh tofu terraform-provider-kubernetes kopf
#   scripts/tools.sh docker-registry cargo-deny
#
# A tool comes from EARMARK_TEST_BIN; else from conda-forge, if micromamba, mamba or conda is on the PATH;
# else from its project's releases, checked against the published SHA-256 sums. Kubernetes publishes its
# servers for Linux only, so macOS needs one of the first two. Debian's packages, such as containerd, are
# unpacked into the cache, so that no system service is installed.
#
#   EARMARK_TEST_KUBERNETES   1.34.3, the default, or 1.30.3
#   EARMARK_TEST_BIN          a folder with at least etcd, kube-apiserver, kube-controller-manager, kubectl and helm
#   EARMARK_TEST_CACHE        where tools are installed; safe to delete. Default: ~/.cache/earmark-test
#   EARMARK_TEST_INSTALLER    micromamba, mamba, conda or download. Default: the first that is there
#   EARMARK_TEST_*_URL        mirrors for the downloads; the variables are below
set -euo pipefail

kubernetes=${EARMARK_TEST_KUBERNETES:-1.34.3}
cache=${EARMARK_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/earmark-test}
kubernetes_url=${EARMARK_TEST_KUBERNETES_URL:-https://dl.k8s.io/release}
etcd_url=${EARMARK_TEST_ETCD_URL:-https://github.com/etcd-io/etcd/releases/download}
helm_url=${EARMARK_TEST_HELM_URL:-https://get.helm.sh}
opa_url=${EARMARK_TEST_OPA_URL:-https://github.com/open-policy-agent/opa/releases/download}
prometheus_url=${EARMARK_TEST_PROMETHEUS_URL:-https://github.com/prometheus/prometheus/releases/download}
tofu_url=${EARMARK_TEST_TOFU_URL:-https://github.com/opentofu/opentofu/releases/download}
provider_url=${EARMARK_TEST_PROVIDER_URL:-https://releases.hashicorp.com}

die() {
  echo "tools.sh: $*" >&2
  exit 1
}

case $kubernetes in
  1.34.3 | 1.30.3) ;;
  *) die "EARMARK_TEST_KUBERNETES is '$kubernetes': choose 1.34.3 or 1.30.3" ;;
esac
case $cache in /*) ;; *) cache=$PWD/$cache ;; esac
os=$(uname -s | tr '[:upper:]' '[:lower:]')
case $(uname -m) in
  x86_64) arch=amd64 ;;
  aarch64) arch=arm64 ;;
  *) arch=$(uname -m) ;;
esac

installer=${EARMARK_TEST_INSTALLER:-}
for candidate in micromamba mamba conda; do
  if [[ -z $installer ]] && command -v "$candidate" >/dev/null; then installer=$candidate; fi
done
installer=${installer:-download}

# Sets the tool's `program` and `version`, and its conda-forge `package` unless it is to be downloaded.
describe() {
  program=$1
  case $1 in
    kube-apiserver | kube-controller-manager | kube-scheduler) package=kubernetes-server version=$kubernetes ;;
    kubelet | kube-proxy) package=kubernetes-node version=$kubernetes ;;
    containerd | containerd-shim-runc-v2 | ctr) package='' version=debian deb=containerd ;;
    openssl | time | docker-registry) package='' version=debian deb=$1 ;;
    script) package='' version=debian deb=bsdutils ;;
    promtool) package='' version=2.53.3 deb=promtool ;;
    kubectl) package=kubernetes-client version=$kubernetes ;;
    helm) package=kubernetes-helm version=4.2.0 ;;
    helm3) package=kubernetes-helm version=3.19.0 program=helm ;;
    opa) package=opa version=1.17.0 ;;
    tofu) package=opentofu version=1.11.5 ;;
    terraform-provider-kubernetes) package=$1 version=3.1.0 ;;
    cargo-deny) package=$1 version=0.19.0 ;;
    kopf) package='' version=1.45.2 ;;
    etcd) package=etcd version=3.4.16 ;;
    *) die "unknown tool '$1'" ;;
  esac
  if [[ $installer == download ]]; then package=; fi
  # conda-forge's newest etcd is too old to run on Arm.
  if [[ $1 == etcd && (-z $package || $arch != amd64) ]]; then package='' version=3.5.21; fi
  # conda-forge's Prometheus has no promtool.
  if [[ $1 == promtool && $installer != download ]] && command -v apt-get >/dev/null; then version=debian; fi
}

# fetch URL CHECKSUMS_URL: downloads and verifies, and sets `file`.
fetch() {
  local name=${1##*/} expected actual
  file=$work/$name
  command -v curl >/dev/null || die "downloading $program needs curl"
  curl -fsSL --retry 3 -o "$file" "$1" || die "could not download $1"
  curl -fsSL --retry 3 -o "$work/checksums" "$2" || die "could not download $2"
  expected=$(awk -v name="$name" 'NF == 1 || $2 == name { print $1 }' "$work/checksums")
  if command -v sha256sum >/dev/null; then actual=$(sha256sum <"$file"); else actual=$(shasum -a 256 <"$file"); fi
  actual=${actual%% *}
  [[ $actual == "$expected" ]] || die "wrong checksum for $1: got $actual, but $2 says '$expected'"
}

from_release() {
  local url name
  case $program in
    kube*)
      [[ $os == linux || $program == kubectl ]] ||
        die "Kubernetes publishes $program for Linux only: install micromamba, or set EARMARK_TEST_BIN"
      url=$kubernetes_url/v$version/bin/$os/$arch/$program
      fetch "$url" "$url.sha256"
      ;;
    helm)
      url=$helm_url/helm-v$version-$os-$arch.tar.gz
      fetch "$url" "$url.sha256sum"
      tar -xf "$file" -C "$work"
      file=$work/$os-$arch/helm
      ;;
    etcd)
      name=etcd-v$version-$os-$arch
      if [[ $os == darwin ]]; then url=$name.zip; else url=$name.tar.gz; fi
      fetch "$etcd_url/v$version/$url" "$etcd_url/v$version/SHA256SUMS"
      tar -xf "$file" -C "$work"
      file=$work/$name/etcd
      ;;
    promtool)
      name=prometheus-$version.$os-$arch
      fetch "$prometheus_url/v$version/$name.tar.gz" "$prometheus_url/v$version/sha256sums.txt"
      tar -xf "$file" -C "$work"
      file=$work/$name/promtool
      ;;
    opa)
      url=$opa_url/v$version/opa_${os}_${arch}
      if [[ $os == linux || $arch == arm64 ]]; then url=${url}_static; fi
      fetch "$url" "$url.sha256"
      ;;
    tofu) from_zip "$tofu_url/v$version" ;;
    terraform-provider-*) from_zip "$provider_url/$program/$version" ;;
    kopf) from_pip ;;
    *) die "$program needs micromamba, mamba or conda: install one, or put $program in EARMARK_TEST_BIN" ;;
  esac
}

# from_zip FOLDER_URL: a release as OpenTofu and Terraform's providers lay it out.
from_zip() {
  fetch "$1/${program}_${version}_${os}_$arch.zip" "$1/${program}_${version}_SHA256SUMS"
  python3 -m zipfile --extract "$file" "$work/unpacked"
  file=$(echo "$work/unpacked/$program"*)
}

# A Python program: its libraries go into the cache, and a script starts it from there.
from_pip() {
  local libraries=$cache/$program-$version-libraries
  python3 -m pip install --quiet --upgrade --target "$libraries" "$program==$version" >"$work/log" 2>&1 || {
    cat "$work/log" >&2
    die "pip could not install $program $version"
  }
  file=$work/$program
  printf '#!/usr/bin/env bash\nPYTHONPATH=%q exec %q -B -m %q "$@"\n' \
    "$libraries" "$(python3 -c 'import sys; print(sys.executable)')" "$program" >"$file"
}

# These programs need no library but the system's, so they can leave the environment that brought them.
from_conda() {
  if ! "$installer" create --yes --quiet --no-deps --prefix "$work/env" \
    --override-channels --channel conda-forge "$package==$version" >"$work/log" 2>&1 </dev/null; then
    cat "$work/log" >&2
    die "$installer could not install $package $version; EARMARK_TEST_INSTALLER=download does without it"
  fi
  file=$work/env/bin/$program
  if [[ $program == terraform-provider-* ]]; then file=$(find "$work/env/plugins" -type f -name "${program}_v*"); fi
}

# Unpacked and not installed, so that no system service comes with it. apt checks what it downloads.
from_debian() {
  (cd "$work" && { download_deb || { apt-get update -qq && download_deb; }; } && dpkg -x ./*.deb .) >"$work/log" 2>&1 || {
    cat "$work/log" >&2
    die "could not download Debian's $deb: run apt-get update, or put $program in EARMARK_TEST_BIN"
  }
  file=$work/usr/bin/$program
}

# Before Debian 13, promtool came with Prometheus.
download_deb() {
  apt-get download -qq "$deb" || { [[ $deb == promtool ]] && apt-get download -qq prometheus; }
}

# The lock is a symbolic link to its holder's process ID: made atomically, and portable, unlike flock.
lock() {
  local holder
  mkdir -p "$cache"
  [[ -w $cache ]] || die "cannot write to $cache: set EARMARK_TEST_CACHE"
  until ln -s $$ "$cache/lock" 2>/dev/null; do
    holder=$(readlink "$cache/lock") || continue
    if kill -0 "$holder" 2>/dev/null; then sleep 0.2; else rm -f "$cache/lock"; fi
  done
  work=$(mktemp -d "$cache/partial.XXXXXX")
  trap unlock EXIT
}

unlock() {
  rm -rf "$work" "$cache/lock"
  trap - EXIT
}

provide() {
  local path
  describe "$1"
  if [[ -n ${EARMARK_TEST_BIN:-} ]]; then
    if [[ -x $EARMARK_TEST_BIN/$1 ]]; then
      echo "$(cd "$EARMARK_TEST_BIN" && pwd)/$1"
      return
    fi
    case $1 in
      etcd | kube-apiserver | kube-controller-manager | kubectl | helm)
        die "$1 is missing from $EARMARK_TEST_BIN, the folder in EARMARK_TEST_BIN"
        ;;
    esac
  fi
  # Any version of these will do.
  case $1 in
    openssl | script | time | docker-registry | cargo-deny) if type -P "$1"; then return; fi ;;
  esac
  path=$cache/$program-$version-$os-$arch/$program
  if [[ ! -x $path ]]; then
    lock
    if [[ ! -x $path ]]; then
      echo "Installing $program $version into $cache" >&2
      if [[ $version == debian ]]; then from_debian; elif [[ -n $package ]]; then from_conda; else from_release; fi
      chmod +x "$file"
      mkdir -p "${path%/*}"
      mv "$file" "$path"
    fi
    unlock
  fi
  echo "$path"
}

[[ $# -gt 0 ]] || die "name the tools that you need, such as kubectl"
for tool; do provide "$tool"; done

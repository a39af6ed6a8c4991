#!/usr/bin/env bash
# Tries what scripts/release.sh left in target/dist on a throwaway node, which pulls the image from a registry on its
# own loopback. The image must resolve names. `install` and the chart must each install it, and upgrade to it from
# the previous release. It needs root, skopeo and dnsmasq, so it is not part of CI.
#
#   scripts/check-release.sh [BINARY]    the previous release's binary, instead of building it
set -euo pipefail
shopt -s inherit_errexit

previous=8ec0f97
repo=$(cd "$(dirname "$0")/.." && pwd)
dist=$repo/target/dist
label=k8splugin.io/rb-instance-id
# Both are in the node's own network.
registry=127.0.0.1:5000 node_address=10.77.0.1
export PATH=$PATH:/usr/sbin

die() {
  echo "check-release.sh: $*" >&2
  exit 1
}

say() {
  printf '\n== [%ss] %s\n' "$SECONDS" "$*"
}

clean_up() {
  trap '' HUP INT TERM
  exec 3>&-
  for pid in ${daemons[@]+"${daemons[@]}"}; do kill "$pid" 2>/dev/null || true; done
  wait
  rm -rf "$tmp"
}

# same WHAT ACTUAL EXPECTED
same() {
  [[ $2 == "$3" ]] || die "$1: got '$2', expected '$3'"
}

# await WHAT COMMAND...
await() {
  local what=$1 deadline=$((SECONDS + 180))
  shift
  until "$@" >"$tmp/attempt" 2>&1; do
    if ((SECONDS > deadline)); then
      cat "$tmp/attempt" >&2
      kubectl get pods --all-namespaces >&2
      die "gave up waiting for $what"
    fi
    sleep 0.5
  done
}

earmark() { "$node/enter" "$binary" "$@"; }
old_earmark() { "$node/enter" "$tmp/old/earmark" "$@"; }
kubectl() { "$node/enter" kubectl "$@"; }
helm() { "$node/enter" helm "$@" --namespace earmark-system --wait; }

check_files() {
  say "The files"
  (cd "$dist" && sha256sum --check SHA256SUMS)
  tar -xf "$dist"/earmark-*.tar.gz -C "$tmp"
  binary=$(echo "$tmp"/earmark-*/earmark)
  version=$("$binary" --version | cut -d' ' -f2)
  image=$registry/earmark:$version chart=$dist/earmark-$version.tgz
  for file in LICENSE man/man1/earmark.1 man/man1/earmark-apply.1 completions/{earmark.bash,_earmark,earmark.fish}; do
    [[ -s ${binary%/*}/$file ]] || die "the tarball lacks $file"
  done
}

prepare_previous_release() {
  mkdir "$tmp/old"
  git -C "$repo" archive $previous | tar -x -C "$tmp/old"
  if [[ -n ${1:-} ]]; then
    cp "$1" "$tmp/old/earmark"
  else
    say "Building the previous release"
    cargo build --locked --manifest-path "$tmp/old/Cargo.toml" --target-dir "$repo/target/previous"
    cp "$repo/target/previous/debug/earmark" "$tmp/old/earmark"
  fi
}

start_node() {
  say "Starting a node"
  # It lives as long as descriptor 3 is open.
  mkfifo "$tmp/orders" "$tmp/answers"
  "$repo/scripts/node.sh" <"$tmp/orders" >"$tmp/answers" &
  exec 3>"$tmp/orders" 4<"$tmp/answers"
  read -r node <&4
  echo "image example.test/earmark:old $tmp/old/earmark" >&3
  read -r _ <&4
  unset "${!HELM_@}" "${!EARMARK_@}" "${!XDG_@}"
  export HOME=$tmp no_proxy='*' NO_PROXY='*'
}

# daemon COMMAND...
daemon() {
  "$node/enter" "$@" >"$tmp/${1##*/}.log" 2>&1 3>&- &
  daemons+=($!)
}

push_image() {
  say "Pushing the image"
  cat >"$tmp/registry.yaml" <<END
version: "0.1"
storage: {filesystem: {rootdirectory: "$tmp/registry"}}
http: {addr: "$registry"}
END
  daemon "$docker_registry" serve "$tmp/registry.yaml"
  await "the registry" "$node/enter" curl --fail --silent "http://$registry/v2/"
  "$node/enter" skopeo copy --dest-tls-verify=false "oci-archive:$(echo "$dist"/*.oci.tar)" "docker://$image"

  "$node/enter" skopeo copy --quiet --src-tls-verify=false "docker://$image" "dir:$tmp/pulled"
  local layer
  layer=$("$node/enter" skopeo inspect --no-tags --format '{{index .Layers 0}}' "dir:$tmp/pulled")
  layer=$tmp/pulled/${layer#sha256:}
  same "the image's files" "$(tar -tf "$layer" | grep -v '/$' | xargs)" "usr/local/bin/earmark usr/share/doc/earmark/LICENSE"
  tar -xOf "$layer" usr/local/bin/earmark | cmp - "$binary"
}

has_ended() {
  [[ $(kubectl get pod "$1" --output 'jsonpath={.status.phase}') =~ Succeeded|Failed ]]
}

# reach POD HOST PHASE: a Pod of the image calls the API server by that name. Only `kubernetes` is in its /etc/hosts,
# and only as the Pod `hosts`. Through `exec`, it also needs /tmp.
reach() {
  local aliases=''
  [[ $1 != hosts ]] || aliases="{ip: $api_address, hostnames: [kubernetes]}"
  kubectl create -f - <<END
apiVersion: v1
kind: Pod
metadata: {name: $1}
spec:
  restartPolicy: Never
  hostAliases: [$aliases]
  dnsPolicy: None
  dnsConfig: {nameservers: [$node_address], searches: [svc.cluster.local], options: [{name: ndots, value: "5"}]}
  containers:
    - name: main
      image: $image
      args: [exec, probe, --, earmark, list]
      env: [{name: KUBERNETES_SERVICE_HOST, value: $2}]
END
  await "the Pod $1" has_ended "$1"
  kubectl logs "$1"
  same "the Pod $1" "$(kubectl get pod "$1" --output 'jsonpath={.status.phase}')" "$3"
}

check_names() {
  say "Names resolve in the image"
  local api_address
  api_address=$(kubectl get service kubernetes --output 'jsonpath={.spec.clusterIP}')
  daemon dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/#/ --bind-interfaces \
    --listen-address=$node_address --host-record="kubernetes.default.svc.cluster.local,$api_address"
  await "dnsmasq" grep -q started "$tmp/dnsmasq.log"
  kubectl create clusterrolebinding probe --clusterrole cluster-admin --serviceaccount default:default
  reach hosts kubernetes Succeeded
  reach dns kubernetes.default Succeeded
  reach neither kubernetes Failed
}

# See build.rs. This module ends any process that loads it. The registry answers, though not as an API server.
check_name_service_modules() {
  say "The binary loads none of the machine's name service modules"
  echo 'void _exit(int); __attribute__((constructor)) void load(void) { _exit(99); }' |
    cc -shared -fPIC -x c -o "$tmp/libnss_fatal.so.2" -
  echo 'hosts: fatal [!UNAVAIL=return] files' >"$tmp/nsswitch.conf"
  sed "s|server: .*|server: http://localhost:${registry#*:}|" "$node/kubeconfig" >"$tmp/by-name"
  # shellcheck disable=SC2016
  "$node/enter" unshare --mount sh -c 'mount --bind "$0/nsswitch.conf" /etc/nsswitch.conf && LD_LIBRARY_PATH=$0 exec "$@"' \
    "$tmp" "$binary" list --kubeconfig "$tmp/by-name" || same "the exit code" $? 1
  await "a request by name" grep -q "\"earmark/$version\"" "$tmp/docker-registry.log"
}

check_gc_example() {
  say "The CronJob of the examples deletes an expired instance"
  kubectl create namespace previews
  kubectl create configmap page --dry-run=client --output yaml | earmark apply preview -n previews -f - --ttl 1s
  sed "s|REGISTRY/|$registry/|" "$repo/examples/gc-cronjob.yaml" | kubectl create -f -
  await "the instance to expire" has_expired
  kubectl create job now --from cronjob/earmark-gc -n previews
  kubectl wait job/now --for condition=Complete -n previews --timeout 3m
  same "the expired ConfigMap" "$(kubectl get configmap page -n previews --ignore-not-found)" ""
}

has_expired() {
  [[ $(earmark gc -n previews --dry-run 2>&1) == *page* ]]
}

# runs_release DEPLOYMENT...: every Pod of earmark has the release's image, and these Deployments are ready.
runs_release() {
  for deployment; do kubectl rollout status "deployment/$deployment" -n earmark-system --timeout 1s || return; done
  [[ $(kubectl get pods -n earmark-system --output 'jsonpath={.items[*].spec.containers[*].image}' | xargs -n1 | sort -u) == "$image" ]]
}

# id_of_new NAMESPACE [ANNOTATIONS]: the ID that a ConfigMap gets there.
id_of_new() {
  kubectl create -n "$1" -f - --output "go-template={{index .metadata.labels \"$label\"}}" <<END
apiVersion: v1
kind: ConfigMap
metadata: {generateName: probe-, annotations: {${2:-}}}
END
}

# check_installation NAMESPACE DEPLOYMENT...: the namespace is bound to its namesake, and the cluster is in auto mode.
check_installation() {
  await "the release's Pods" runs_release "${@:2}"
  same "the binding's ID" "$(id_of_new "$1")" "$1"
  same "auto mode's ID" "$(id_of_new default 'meta.helm.sh/release-name: blog, meta.helm.sh/release-namespace: default')" blog.default
  earmark doctor
}

# bind_with COMMAND NAMESPACE
bind_with() {
  kubectl create namespace "$2"
  "$1" bind namespace "$2" "$2"
  "$1" bind cluster --auto --timeout 2m
}

certificate_authority() {
  kubectl get secret earmark-tls -n earmark-system --output 'jsonpath={.data.ca\.crt}'
}

# upgrade NAMESPACE COMMAND...: the previous release is installed, and the command upgrades it.
upgrade() {
  local namespace=$1 authority
  shift
  bind_with old_earmark "$namespace"
  for page in first second; do
    kubectl create configmap page --from-literal "text=$page" --dry-run=client --output yaml |
      old_earmark apply "$namespace" -n "$namespace" -f -
  done
  authority=$(certificate_authority)
  "$@"
  check_installation "$namespace" earmark
  same "the CA" "$(certificate_authority)" "$authority"
  earmark rollback "$namespace" -n "$namespace"
  same "the stored revision" "$(kubectl get configmap page -n "$namespace" --output 'jsonpath={.data.text}')" first
  # The previous release had no repairer.
  earmark bind cluster --auto --timeout 2m
  check_installation "$namespace" earmark earmark-repairer
}

uninstall_chart() {
  helm uninstall earmark
  kubectl delete namespace earmark-system
}

for needed in skopeo dnsmasq; do
  command -v $needed >/dev/null || die "$needed is missing: apt-get install --no-install-recommends skopeo dnsmasq-base"
done
[[ -f $dist/SHA256SUMS ]] || die "$dist holds no release: run scripts/release.sh"
docker_registry=$("$repo/scripts/tools.sh" docker-registry)
tmp=$(mktemp -d)
daemons=()
trap clean_up EXIT
trap 'exit 130' HUP INT TERM

check_files
prepare_previous_release "$@"
start_node
push_image
check_name_service_modules

say "install"
earmark install --image "$image"
bind_with earmark fresh
check_installation fresh earmark earmark-repairer
check_names
check_gc_example
earmark uninstall --timeout 3m

say "The chart"
helm install earmark "$chart" --create-namespace --set "image.repository=$registry/earmark,repair=default"
bind_with earmark fresh-chart
check_installation fresh-chart earmark earmark-repairer
uninstall_chart

say "An upgrade from $previous, by install"
old_earmark install --image example.test/earmark:old
upgrade upgraded earmark install --image "$image"
earmark uninstall --timeout 3m

# With the second flag, the values that are new in this chart have no defaults.
for values in reset-then-reuse-values reuse-values; do
  say "An upgrade from $previous, by the chart, with --$values"
  helm install earmark "$tmp/old/manifests/chart" --create-namespace --set image.repository=example.test/earmark,image.tag=old
  upgrade $values helm upgrade earmark "$chart" --$values --set "image.repository=$registry/earmark,image.tag=$version"
  uninstall_chart
done

say "The release works"

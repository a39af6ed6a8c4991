# helm install earmark manifests/chart -n earmark-system --create-namespace \
#   --set image.repository=registry.example/earmark

image:
  # No image is published: build one with scripts/release.sh or the Dockerfile.
  repository: earmark
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: ""
# A list of {name: SECRET}.
imagePullSecrets: []

# In the format of `earmark --config`: labelKey, exemptNamespaces, ignoredKinds, templatePaths,
# controlPlaneIdentities, marks and links. See docs/operating.md.
settings: {}
# An upgrade refuses to change settings.labelKey unless this names the key that is in use.
replaceLabelKey: ""
# Deploy the repairer: `default`; `all`, which adds Secrets, RBAC objects and admission policies and is
# as strong as cluster-admin; or `none`.
repair: none
# Who may read the settings. Some GKE clusters forbid bindings to this group.
readersGroup: system:authenticated
# Let writes through untagged while no server answers.
failOpen: false
# List every group and resource in the webhook's rules instead of `*`. GKE Autopilot needs this.
explicitRules: false
# Where the Pods answer the API server. A private GKE cluster needs 10250.
port: 8443
# Let the server `get` owners in every API group, other than the core one, that the cluster serves at
# install or upgrade. Without it, an operator's children inherit no ID.
discoverOwners: true

replicas: 2
resources:
  requests: {cpu: 100m, memory: 64Mi}
  # No CPU limit: throttling would delay the writes that wait for an answer.
  limits: {memory: 384Mi}

nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
priorityClassName: ""
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        app.kubernetes.io/name: earmark
podAnnotations: {}

certManager:
  # Have cert-manager issue the certificate, instead of the server.
  enabled: false
  # Such as {kind: ClusterIssuer, name: corporate}. If empty, the chart adds a private CA.
  issuerRef: {}

networkPolicy:
  # Admit only these to earmark's Pods. Both are lists of a NetworkPolicy's peers.
  enabled: false
  # Where the API server's calls come from, such as {ipBlock: {cidr: 10.0.0.0/28}}.
  apiServer: []
  # Who else may read the metrics.
  metrics: []

monitoring:
  # Add a ServiceMonitor and alerts for the Prometheus Operator.
  enabled: false
  # For both objects, so that your Prometheus selects them.
  labels: {}

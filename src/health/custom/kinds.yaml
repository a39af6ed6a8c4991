# What the conventions cannot know of a kind, by its project's API reference. Expressions are those
# of `kubectl wait --for`; kinds.rs says what each list means.

# Argo
- group: argoproj.io
  kinds: [Rollout]
  failed: ["jsonpath={.status.phase}=Degraded", "jsonpath={.status.abort}=true"]
  # Releases before 1.0 have no phase.
  needs: ["jsonpath={.status.phase}=Healthy", condition=Available]
- group: argoproj.io
  kinds: [AnalysisRun, Experiment]
  failed: ["jsonpath={.status.phase}=Error"]
  ready: ["jsonpath={.status.phase}=Successful"]
  needs: ["jsonpath={.status.phase}=Successful"]
- group: argoproj.io
  kinds: [Workflow]
  failed: ["jsonpath={.status.phase}=Error"]
  ready: ["jsonpath={.status.phase}=Succeeded"]
  needs: ["jsonpath={.status.phase}=Succeeded"]
- group: argoproj.io
  kinds: [Application]
  ready: ["jsonpath={.status.health.status}=Healthy"]
  needs: ["jsonpath={.status.health.status}=Healthy"]

# Certificates and secrets
- group: cert-manager.io
  kinds: [Certificate, Issuer, ClusterIssuer]
  needs: [condition=Ready]
- group: external-secrets.io
  kinds: [ExternalSecret, SecretStore, ClusterSecretStore, PushSecret]
  needs: [condition=Ready]
- group: networking.gke.io
  kinds: [ManagedCertificate]
  needs: ["jsonpath={.status.certificateStatus}=Active"]

# Flux
- group: source.toolkit.fluxcd.io
  kinds: [GitRepository, OCIRepository, Bucket, HelmChart]
  needs: [condition=Ready]
- group: source.toolkit.fluxcd.io
  kinds: [HelmRepository]
  passive: ["jsonpath={.spec.type}=oci"]
  needs: [condition=Ready]
- group: kustomize.toolkit.fluxcd.io
  kinds: [Kustomization]
  needs: [condition=Ready]
- group: helm.toolkit.fluxcd.io
  kinds: [HelmRelease]
  needs: [condition=Ready]
- group: flagger.app
  kinds: [Canary]
  needs: ["jsonpath={.status.phase}=Succeeded", "jsonpath={.status.phase}=Initialized"]

# Networking and serving
- group: gateway.networking.k8s.io
  kinds: [GatewayClass]
  needs: [condition=Accepted]
- group: gateway.networking.k8s.io
  kinds: [Gateway]
  needs: [condition=Programmed, condition=Ready]
- group: gateway.networking.k8s.io
  kinds: [HTTPRoute, GRPCRoute, TLSRoute, TCPRoute, UDPRoute]
  needs: ["jsonpath={.status.parents[*].conditions[0]}"]
- group: route.openshift.io
  kinds: [Route]
  needs: ["jsonpath={.status.ingress[*].conditions[0]}"]
- group: serving.knative.dev
  kinds: [Service, Configuration, Route]
  needs: [condition=Ready]
- group: serving.kserve.io
  kinds: [InferenceService]
  failed:
    - jsonpath={.status.modelStatus.transitionStatus}=BlockedByFailedLoad
    - jsonpath={.status.modelStatus.transitionStatus}=InvalidSpec
  needs: [condition=Ready]

# Scaling and machines
- group: keda.sh
  kinds: [ScaledObject, ScaledJob]
  needs: [condition=Ready]
- group: karpenter.sh
  kinds: [NodeClaim]
  needs: [condition=Ready]
- group: pkg.crossplane.io
  kinds: [Provider, Configuration, Function]
  needs: [condition=Healthy]

# Data
- group: postgresql.cnpg.io
  kinds: [Cluster]
  needs: [condition=Ready]
- group: acid.zalan.do
  kinds: [postgresql]
  needs: ["jsonpath={.status.PostgresClusterStatus}=Running"]
- group: kafka.strimzi.io
  kinds: [Kafka, KafkaBridge, KafkaConnect, KafkaConnector, KafkaMirrorMaker2, KafkaTopic, KafkaUser]
  needs: [condition=Ready]
- group: elasticsearch.k8s.elastic.co
  kinds: [Elasticsearch]
  needs: ["jsonpath={.status.health}=green"]
- group: rabbitmq.com
  kinds: [RabbitmqCluster]
  needs: [condition=AllReplicasReady]
- group: snapshot.storage.k8s.io
  kinds: [VolumeSnapshot]
  needs: ["jsonpath={.status.readyToUse}=true"]

# Work that ends
- group: tekton.dev
  kinds: [PipelineRun, TaskRun]
  failed: [condition=Succeeded=False]
  needs: [condition=Succeeded]
- group: sparkoperator.k8s.io
  kinds: [SparkApplication]
  failed: ["jsonpath={.status.applicationState.state}=FAILED"]
  # A streaming application never completes.
  needs:
    - jsonpath={.status.applicationState.state}=RUNNING
    - jsonpath={.status.applicationState.state}=COMPLETED

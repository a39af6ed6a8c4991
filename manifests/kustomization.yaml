apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - settings.yaml
  - server.yaml
  - chart/files/require.yaml
  - registration.yaml

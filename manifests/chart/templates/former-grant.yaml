{{- /* This binding lets the server patch admission policies. Helm deletes a hook's namesake, and then the hook. */ -}}
{{- if lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" "earmark-cluster-auto" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: earmark-cluster-auto
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: earmark-settings}
{{- end }}

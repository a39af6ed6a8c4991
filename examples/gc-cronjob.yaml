# Deletes the instances in the namespace `previews` whose `apply --ttl` has run out, once an hour.
# Set the image, and apply it with kubectl. For `gc -A`, bind a ClusterRole that may also delete
# namespaces and whatever the previews put at cluster scope.
apiVersion: v1
kind: ServiceAccount
metadata: {name: earmark-gc, namespace: previews}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: earmark-gc, namespace: previews}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
  - {kind: ServiceAccount, name: earmark-gc, namespace: previews}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: earmark-gc, namespace: previews}
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: earmark-gc
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: gc
              image: REGISTRY/earmark:0.2.0
              # Add --volumes to delete the previews' data too.
              args: [gc, --namespace, previews, --yes]
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}

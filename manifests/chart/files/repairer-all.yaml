# As strong as cluster-admin: no policy can guard admission policies, so these rights can lift the fence.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: earmark-repairer-all
  labels:
    app.kubernetes.io/name: earmark-repairer
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, patch]}
  # Kubernetes takes any patch of a role or a binding for a grant of all that it holds.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, roles], verbs: [get, list, watch, patch, escalate, bind]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings, rolebindings], verbs: [get, list, watch, patch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings, validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: earmark-repairer-all
  labels:
    app.kubernetes.io/name: earmark-repairer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: earmark-repairer-all}
subjects:
  - {kind: ServiceAccount, name: earmark-repairer, namespace: earmark-system}

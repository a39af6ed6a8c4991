apiVersion: v1
kind: ServiceAccount
metadata:
  name: earmark-repairer
  namespace: earmark-system
  labels:
    app.kubernetes.io/name: earmark-repairer
---
apiVersion: v1
kind: Service
metadata:
  name: earmark-repairer
  namespace: earmark-system
  labels:
    app.kubernetes.io/name: earmark-repairer
spec:
  selector:
    app.kubernetes.io/name: earmark-repairer
  ports:
    - {name: admin, port: 8080, targetPort: admin, protocol: TCP}
---
# The policy earmark-repairer limits every `patch` here to the instance label.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: earmark-repairer
  labels:
    app.kubernetes.io/name: earmark-repairer
rules:
  - apiGroups: [""]
    resources: [configmaps, endpoints, limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods,
      podtemplates, replicationcontrollers, resourcequotas, serviceaccounts, services]
    verbs: [get, list, watch, patch]
  - apiGroups: [apps]
    resources: [controllerrevisions, daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, watch, patch]
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch, patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, patch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch, patch]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses, ingresses, ipaddresses, networkpolicies, servicecidrs], verbs: [get, list, watch, patch]}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments, volumeattributesclasses]
    verbs: [get, list, watch, patch]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices], verbs: [get, list, watch, patch]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [get, list, watch, patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list, watch, patch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch, patch]}
  - {apiGroups: [flowcontrol.apiserver.k8s.io], resources: [flowschemas, prioritylevelconfigurations], verbs: [get, list, watch, patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch, patch]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [get, list, watch, patch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch, patch]
  # The same policy limits the rules that it writes into these two.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [earmark-repairer-kinds, earmark-repairer-owners]
    verbs: [get, patch, escalate]
---
# No rules: the repairer lists the cluster's custom kinds here, for itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: earmark-repairer-kinds
  labels:
    app.kubernetes.io/name: earmark-repairer
---
# And here for the server, which reads owners.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: earmark-repairer-owners
  labels:
    app.kubernetes.io/name: earmark-repairer
    earmark.dev/aggregate-to-owners: "true"

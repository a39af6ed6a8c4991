{{- $readers := .Values.readersGroup | default "system:authenticated" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: earmark-settings
  namespace: earmark-system
  labels:
    app.kubernetes.io/name: earmark
data:
  settings.json: {{ .Values.settings | default dict | toPrettyJson | printf "%s\n" | toJson }}
  url: ""
  failOpen: {{ .Values.failOpen | default false | quote }}
  port: {{ int .Values.port | quote }}
  readersGroup: {{ $readers | toJson }}
  replaceLabelKey: {{ .Values.replaceLabelKey | default "" | toJson }}
  explicitRules: {{ .Values.explicitRules | default false | quote }}
---
# Every user's commands read the settings, so that all agree on the label key.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: earmark-settings
  namespace: earmark-system
  labels:
    app.kubernetes.io/name: earmark
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [earmark-settings]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: earmark-settings
  namespace: earmark-system
  labels:
    app.kubernetes.io/name: earmark
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: earmark-settings}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ $readers | toJson }}}
---
# While the ConfigMap is missing, they read its copy on the registration.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: earmark-settings
  labels:
    app.kubernetes.io/name: earmark
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [earmark]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: earmark-settings
  labels:
    app.kubernetes.io/name: earmark
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: earmark-settings}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ $readers | toJson }}}

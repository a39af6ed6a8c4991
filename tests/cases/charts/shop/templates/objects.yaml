{{- $stored := lookup "v1" "Secret" .Release.Namespace "password" }}
apiVersion: v1
kind: Secret
metadata: {name: password}
data:
  password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $stored }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  greeting: {{ quote .Values.greeting }}
  release: {{ .Release.Name }}
  extra: {{ toJson .Values.extra | quote }}
  kubernetes: {{ .Capabilities.KubeVersion.Version }}
  removedApi: "{{ .Capabilities.APIVersions.Has "policy/v1beta1" }}"
  {{- if .Values.old }}
  old: "yes"
  {{- end }}
  {{- if .Values.showUpgrade }}
  isUpgrade: "{{ .Release.IsUpgrade }}"
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: {{ required "name an image" .Values.image }}
          command: [sh, -c, "echo {{ .Release.Name }} > /tmp/index.html; exec httpd -f -p 80 -h /tmp"]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80}]
{{- if .Values.old }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: old}
{{- end }}
{{- if and .Values.old .Values.volume }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
{{- end }}
{{- with .Values.more }}
---
{{ toJson . }}
{{- end }}
{{- if .Values.clusterRole }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Namespace }}}
{{- end }}

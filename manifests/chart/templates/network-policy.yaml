{{- if (.Values.networkPolicy | default dict).enabled }}
{{- if not .Values.networkPolicy.apiServer }}
  {{- fail "networkPolicy.apiServer is empty, which would admit everybody: list where the API server's calls come from, such as {ipBlock: {cidr: 10.0.0.0/28}}" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: earmark
  namespace: earmark-system
  labels:
    app.kubernetes.io/name: earmark
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [earmark, earmark-repairer]}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson .Values.networkPolicy.apiServer }}
      ports: [{port: webhook}, {port: admin}]
    {{- with .Values.networkPolicy.metrics }}
    - from: {{ toJson . }}
      ports: [{port: admin}]
    {{- end }}
{{- end }}

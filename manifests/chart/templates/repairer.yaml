{{- if ne (.Values.repair | default "none") "none" }}
{{- $deployment := .Files.Get "files/repairer-deployment.yaml" | fromYaml }}
{{- /* Other rights make a new Pod, which takes them up at once. */}}
{{- $_ := set $deployment.spec.template.metadata "annotations" (dict "earmark.dev/repair" .Values.repair) }}
{{- $pod := $deployment.spec.template.spec }}
{{- $container := first $pod.containers }}
{{- $_ := set $container "image" (printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString)) }}
{{- with .Values.image.pullPolicy }}
  {{- $_ := set $container "imagePullPolicy" . }}
{{- end }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
  {{- with get $.Values $field }}
    {{- $_ := set $pod $field . }}
  {{- end }}
{{- end }}
{{- $default := "k8splugin.io/rb-instance-id" }}
{{ toYaml $deployment }}
---
{{ .Files.Get "files/repairer.yaml" }}
---
{{ .Files.Get "files/repairer-grant.yaml" | replace $default (get (.Values.settings | default dict) "labelKey" | default $default) }}
{{- if eq .Values.repair "all" }}
---
{{ .Files.Get "files/repairer-all.yaml" }}
{{- end }}
{{- end }}

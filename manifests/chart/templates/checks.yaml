{{- /* `lookup` finds nothing without a cluster, so `helm template` passes both checks. */ -}}

{{- if and (ne .Release.Namespace "earmark-system") (lookup "v1" "Namespace" "" "kube-system") }}
  {{- if not (lookup "v1" "Namespace" "" "earmark-system") }}
    {{- fail "earmark runs in the namespace earmark-system, which does not exist: pass --namespace earmark-system --create-namespace" }}
  {{- end }}
{{- end }}

{{- $stored := lookup "v1" "ConfigMap" "earmark-system" "earmark-settings" | dig "data" "settings.json" "" }}
{{- if not $stored }}
  {{- $registration := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "earmark" }}
  {{- $stored = $registration | dig "metadata" "annotations" "earmark.dev/settings-copy" "{}" | fromJson | dig "data" "settings.json" "" }}
{{- end }}
{{- if $stored }}
  {{- $default := "k8splugin.io/rb-instance-id" }}
  {{- $old := get (fromJson $stored) "labelKey" | default $default }}
  {{- $old = lookup "v1" "ConfigMap" "earmark-system" "earmark-settings" | dig "metadata" "annotations" "earmark.dev/label-key" $old }}
  {{- $new := get (.Values.settings | default dict) "labelKey" | default $default }}
  {{- if and (ne $old $new) (ne $old (.Values.replaceLabelKey | default "")) }}
    {{- fail (printf "earmark is installed with the label key %s. Under %s the objects that are labelled now would belong to no instance: set settings.labelKey=%s to keep the key, or replaceLabelKey=%s to change it all the same" $old $new $old $old) }}
  {{- end }}
{{- end }}

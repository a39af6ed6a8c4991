# Examples. Without the Prometheus Operator, `spec` is a rule file as it stands.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: earmark
  namespace: earmark-system
  labels:
    app.kubernetes.io/name: earmark
spec:
  groups:
    - name: earmark
      rules:
        - alert: EarmarkDown
          expr: absent(up{job="earmark"} == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No earmark server is up, so creates in bound namespaces may be refused.
        - alert: EarmarkCallsFail
          expr: sum(rate(apiserver_admission_webhook_rejection_count{name=~".*earmark.dev", error_type="calling_webhook_error"}[5m])) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: The API server refuses writes because it cannot call earmark. Run `earmark doctor`.
        - alert: EarmarkSkipped
          expr: sum(rate(apiserver_admission_webhook_fail_open_count{name=~".*earmark.dev"}[5m])) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Writes pass without earmark's answer. Run `earmark doctor`, then `earmark audit -A`.
        - alert: EarmarkNotRegistered
          expr: max(earmark_registered_entries) == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The API server does not call earmark, so nothing is labelled. Run `earmark install`.
        - alert: EarmarkCertificateExpires
          expr: (earmark_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 24 * 3600
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The serving certificate expires within a week, and has not been renewed.
        - alert: EarmarkOutOfStep
          expr: rate(earmark_sync_failures_total[5m]) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The server cannot read its settings, or write its certificates or registration. Its log says why.
        - alert: EarmarkRegistrationIsReset
          expr: sum(increase(earmark_registration_resets_total[15m])) > 5
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Something keeps resetting earmark's registration, so objects may lack the label. Have it leave `webhooks` alone.
        - alert: EarmarkSlow
          expr: histogram_quantile(0.99, sum by (le) (rate(earmark_review_duration_seconds_bucket[5m]))) > 0.25
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: One write in a hundred waits over 250 ms for earmark.
        - alert: EarmarkRejectsReviews
          expr: sum by (reason) (rate(earmark_rejected_requests_total{reason=~"overloaded|too-large"}[5m])) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Reviews are too many or too large for the server's limits.
        - alert: EarmarkLookUpsFail
          expr: sum by (result) (increase(earmark_lookups_total{result=~"forbidden|failed|timeout"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: The server cannot read some owners, so their children may lack the label. Run `earmark doctor`.
        - alert: EarmarkShareFalls
          expr: >-
            sum(earmark_objects{state="attributed"}) / sum(earmark_objects)
            < max_over_time((sum(earmark_objects{state="attributed"}) / sum(earmark_objects))[6h:5m]) - 0.05
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The share of objects that have an ID has fallen by over five points. Run `earmark audit -A --untagged`.
        - alert: EarmarkRepairerSilent
          expr: time() - max(max_over_time(earmark_repairer_heartbeat_timestamp_seconds[6h])) > 300 or max(up{job="earmark-repairer"}) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The repairer has finished no round for five minutes, so gaps stay. Run `earmark doctor`.

# For the Prometheus Operator. Any other scraper reads /metrics on each Pod's port 8080.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: earmark
  namespace: earmark-system
  labels:
    app.kubernetes.io/name: earmark
spec:
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [earmark, earmark-repairer]}
  endpoints:
    # The repairer's series name the namespace that they count.
    - {port: admin, honorLabels: true}

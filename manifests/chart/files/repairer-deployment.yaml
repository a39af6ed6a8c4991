# It gets the server's image, and the server's choice of nodes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: earmark-repairer
  namespace: earmark-system
  labels:
    app.kubernetes.io/name: earmark-repairer
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: earmark-repairer
  template:
    metadata:
      labels:
        app.kubernetes.io/name: earmark-repairer
    spec:
      serviceAccountName: earmark-repairer
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: repairer
          args: [audit, -A, --fix, --watch, "--admin-listen=[::]:8080"]
          env:
            - {name: TOKIO_WORKER_THREADS, value: "2"}
          ports:
            - {name: admin, containerPort: 8080, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 384Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}

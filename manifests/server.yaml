apiVersion: v1
kind: Service
metadata:
  name: earmark
  namespace: earmark-system
  labels:
    app.kubernetes.io/name: earmark
spec:
  selector:
    app.kubernetes.io/name: earmark
  ports:
    - {name: webhook, port: 8443, targetPort: webhook, protocol: TCP}
    - {name: admin, port: 8080, targetPort: admin, protocol: TCP}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: earmark
  namespace: earmark-system
  labels:
    app.kubernetes.io/name: earmark
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: earmark
  template:
    metadata:
      labels:
        app.kubernetes.io/name: earmark
    spec:
      serviceAccountName: earmark
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: earmark
      securityContext:
        # No fixed user or group: OpenShift assigns them, and elsewhere the image's own apply.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: earmark
          image: earmark:0.2.0
          args: [serve, --drain-delay=5s]
          env:
            # Each thread keeps some memory, so their number must not follow the node's size.
            - {name: TOKIO_WORKER_THREADS, value: "4"}
          ports:
            - {name: webhook, containerPort: 8443, protocol: TCP}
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
            requests: {cpu: 100m, memory: 64Mi}
            # No CPU limit: throttling would delay the writes that wait for an answer.
            limits: {memory: 384Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: earmark
  namespace: earmark-system
  labels:
    app.kubernetes.io/name: earmark
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: earmark

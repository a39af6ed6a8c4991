# Built-in kinds that the repairer may label, on every supported Kubernetes.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: one}}
---
{apiVersion: v1, kind: Service, metadata: {name: one}, spec: {type: NodePort, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: one}, spec: {limits: [{type: Container, default: {cpu: "1"}}]}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: one}, spec: {hard: {secrets: "100"}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: one}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: one}
spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1Mi}, hostPath: {path: /nowhere}}
---
apiVersion: v1
kind: Pod
metadata: {name: one}
spec: {serviceAccountName: one, containers: [{name: c, image: img}]}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: one}
template: {spec: {containers: [{name: c, image: img}]}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: one}
spec: {replicas: 0, template: {metadata: {labels: {app: rc}}, spec: {containers: [{name: c, image: img}]}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: one}
spec:
  selector: {matchLabels: {app: ds}}
  template: {metadata: {labels: {app: ds}}, spec: {containers: [{name: c, image: img}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: one}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: img}]}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: one}
spec:
  schedule: "@yearly"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: img}]}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: one}
spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: one}, spec: {maxUnavailable: 1}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: one}
spec: {defaultBackend: {service: {name: one, port: {number: 80}}}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: one}, spec: {podSelector: {}}}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: one}, spec: {controller: example.test/one}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: one}, provisioner: example.test/one}
---
{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: one}, spec: {}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: one}, value: 1}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: one}, handler: one}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: one}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ones.kinds.test}
spec:
  group: kinds.test
  scope: Namespaced
  names: {kind: One, plural: ones}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties: {size: {type: number, default: 1.5, maximum: 10, nullable: true}}

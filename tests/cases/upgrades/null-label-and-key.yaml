# A label or a key with no value is the empty string.
before:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: web, labels: {a: x}}, data: {a: x, b: x}}
  - {apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {a: x, b: x}}
after:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: web, labels: {a: null}}, data: {a: null, b: x}}
  - {apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {a: null, b: x}}
equals:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: web, labels: {a: ""}}, data: {a: "", b: x}}
  - {apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {a: "", b: x}}

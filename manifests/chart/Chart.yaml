apiVersion: v2
name: earmark
description: An admission webhook that labels every Kubernetes object with the deployed instance that it belongs to
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [admission-webhook, labels]

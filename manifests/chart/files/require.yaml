# What `earmark bind namespace NS --require` switches on. It reads its settings from the registration,
# so it ends when that is deleted or fails open.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: earmark-require
  labels:
    app.kubernetes.io/name: earmark
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration}
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: earmark.dev/require, operator: Exists}
    resourceRules:
      - {operations: [CREATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: Namespaced}
    excludeResourceRules:
      - {operations: [CREATE], apiGroups: [authentication.k8s.io, authorization.k8s.io], apiVersions: ["*"], resources: ["*"]}
      - {operations: [CREATE], apiGroups: ["", events.k8s.io, coordination.k8s.io], apiVersions: ["*"], resources: [events, leases, bindings]}
  matchConditions:
    - name: has-no-owner
      expression: object.?metadata.?ownerReferences.orValue([]).size() == 0
    - name: is-no-record
      expression: "!object.?metadata.?labels[?'earmark.dev/record-of'].hasValue()"
    - name: is-a-clients
      expression: >-
        !(request.userInfo.username in ['system:kube-controller-manager', 'system:kube-scheduler', 'system:apiserver'])
        && !request.userInfo.username.startsWith('system:serviceaccount:kube-system:')
        && !request.userInfo.username.startsWith('system:node:')
    - name: fails-closed
      expression: params.?webhooks.orValue([]).exists(entry, entry.failurePolicy == 'Fail')
  variables:
    - name: key
      expression: string(params.webhooks[0].objectSelector.matchExpressions[0].key)
    - name: exempt
      expression: string(params.metadata.?annotations[?'earmark.dev/exempt'].orValue('')).split('\n')
    - name: isExempt
      expression: >-
        'namespace ' + request.namespace in variables.exempt
        || 'kind ' + request.kind.group + '/' + request.kind.kind in variables.exempt
        || 'identity ' + request.userInfo.username in variables.exempt
        || request.userInfo.?groups.orValue([]).exists(group, 'identity ' + group in variables.exempt)
    # The server's Role goes when its namespace is deleted.
    - name: isInstalled
      expression: >-
        authorizer.serviceAccount('earmark-system', 'earmark').group('').resource('configmaps')
        .namespace('earmark-system').name('earmark-settings').check('get').allowed()
  validations:
    - reason: Forbidden
      expression: >-
        object.?metadata.?labels[?variables.key].orValue('') != '' || variables.isExempt || !variables.isInstalled
      messageExpression: >-
        'earmark: this namespace requires an instance ID, and the object has none. Deploy it with a tool that marks it, such as Helm; or use `earmark apply ID`, `earmark exec ID -- COMMAND`, `--field-manager earmark/ID` or the label ' + variables.key + '=ID'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: earmark-require
  labels:
    app.kubernetes.io/name: earmark
spec:
  policyName: earmark-require
  paramRef: {name: earmark, parameterNotFoundAction: Allow}
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {earmark.dev/require: "true"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: earmark-require-warn
  labels:
    app.kubernetes.io/name: earmark
spec:
  policyName: earmark-require
  paramRef: {name: earmark, parameterNotFoundAction: Allow}
  validationActions: [Warn]
  matchResources:
    namespaceSelector:
      matchLabels: {earmark.dev/require: warn}

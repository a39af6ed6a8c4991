# The fence, and then the bindings that grant the rights. They are one List, since Helm would
# otherwise create the bindings first.
apiVersion: v1
kind: List
metadata: {}
items:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: earmark-repairer
      labels:
        app.kubernetes.io/name: earmark-repairer
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
        # The cluster's most frequent update. The repairer cannot get a right to it.
        excludeResourceRules:
          - {operations: [UPDATE], apiGroups: [coordination.k8s.io], apiVersions: ["*"], resources: [leases]}
      matchConditions:
        # The probe shows that this policy is in force, before the repairer has any right to try.
        - name: is-the-repairer-or-a-probe
          expression: >-
            request.userInfo.username == 'system:serviceaccount:earmark-system:earmark-repairer'
            || request.name == 'earmark-repairer' && request.options.?fieldManager.orValue('') == 'earmark-fence-probe'
      variables:
        - name: key
          expression: "'k8splugin.io/rb-instance-id'"
        - name: isItsRole
          expression: >-
            request.resource.group == 'rbac.authorization.k8s.io' && request.resource.resource == 'clusterroles'
            && request.name in ['earmark-repairer-kinds', 'earmark-repairer-owners']
        - name: verbs
          expression: "request.name == 'earmark-repairer-kinds' ? ['get', 'list', 'watch', 'patch'] : ['get']"
      validations:
        - reason: Forbidden
          message: earmark's repairer may change only the instance label
          expression: >-
            [object, oldObject].all(one, one.all(field,
              field == 'metadata' || field == 'rules' && variables.isItsRole || object[?field] == oldObject[?field]))
            && [object, oldObject].all(one, one.metadata.all(field,
              field in ['labels', 'managedFields', 'resourceVersion'] || object.metadata[?field] == oldObject.metadata[?field]))
            && [object, oldObject].all(one, one.metadata.?labels.orValue({}).all(key,
              key == variables.key || object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]))
        - reason: Forbidden
          message: earmark's repairer may grant only the reading and labelling of custom kinds, each by its name
          expression: >-
            !variables.isItsRole || !has(object.rules) || object.rules == null || object.rules.all(rule,
              !has(rule.nonResourceURLs)
              && rule.verbs.all(verb, verb in variables.verbs)
              && rule.resources.all(resource, resource.matches('^[a-z0-9-]+$'))
              && rule.apiGroups.all(group, group.contains('.') && !(group in [
                'admissionregistration.k8s.io', 'authentication.k8s.io', 'authorization.k8s.io', 'coordination.k8s.io',
                'rbac.authorization.k8s.io', 'authorization.openshift.io', 'oauth.openshift.io'])))
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: earmark-repairer
      labels:
        app.kubernetes.io/name: earmark-repairer
    spec:
      policyName: earmark-repairer
      validationActions: [Deny]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata:
      name: earmark-repairer
      labels:
        app.kubernetes.io/name: earmark-repairer
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: earmark-repairer}
    subjects:
      - {kind: ServiceAccount, name: earmark-repairer, namespace: earmark-system}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata:
      name: earmark-repairer-kinds
      labels:
        app.kubernetes.io/name: earmark-repairer
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: earmark-repairer-kinds}
    subjects:
      - {kind: ServiceAccount, name: earmark-repairer, namespace: earmark-system}

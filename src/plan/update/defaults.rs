//! The fields to which the API server gives a built-in kind's own default. Any other field that
//! nobody owns came from admission, which may never give that value again.

/// By their last names, a line for each group of kinds.
const DEFAULTED: &str = "\
    dnsPolicy restartPolicy schedulerName terminationGracePeriodSeconds serviceAccount serviceAccountName \
    imagePullPolicy terminationMessagePath terminationMessagePolicy protocol hostPort apiVersion divisor \
    timeoutSeconds periodSeconds successThreshold failureThreshold path scheme service \
    defaultMode expirationSeconds type pullPolicy volumeMode iscsiInterface pool user keyring \
    cachingMode fsType readOnly kind storageMode \
    revisionHistoryLimit progressDeadlineSeconds maxSurge maxUnavailable partition \
    podManagementPolicy whenDeleted whenScaled \
    completions parallelism backoffLimit completionMode suspend podReplacementPolicy manualSelector \
    concurrencyPolicy successfulJobsHistoryLimit failedJobsHistoryLimit \
    sessionAffinity targetPort externalTrafficPolicy internalTrafficPolicy allocateLoadBalancerNodePorts \
    ipFamilies ipFamilyPolicy policyTypes \
    minReplicas metrics policies selectPolicy stabilizationWindowSeconds targetCPUUtilizationPercentage \
    failurePolicy matchPolicy reinvocationPolicy port apiGroup \
    singular listKind strategy reclaimPolicy volumeBindingMode preemptionPolicy scope \
    attachRequired podInfoOnMount storageCapacity fsGroupPolicy volumeLifecycleModes requiresRepublish seLinuxMount \
    matchingPrecedence nominalConcurrencyShares lendablePercent queues handSize queueLengthLimit";

/// Maps whose keys are the user's own words.
const FREE_MAPS: [&str; 7] = [
    "data",
    "binaryData",
    "nodeSelector",
    "selector",
    "matchLabels",
    "parameters",
    "volumeAttributes",
];

/// `names` lead to a field of a built-in kind.
pub fn has_default(names: &[&str]) -> bool {
    match names {
        [.., map, _] if FREE_MAPS.contains(map) => false,
        [.., last] => DEFAULTED.split_whitespace().any(|name| name == *last),
        [] => false,
    }
}

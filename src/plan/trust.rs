//! Stored input grants nothing. A user with the `edit` role can write a record or a revision, and
//! an administrator then runs it. So beyond what `edit` may write itself, stored input changes only
//! live objects that name the record, and creates only what an earlier run has vouched for. The list
//! of that is kept where `edit` cannot write.

use std::{collections::HashSet, sync::Arc};

use crate::{
    model::{Failure, Kind, Live, ObjectRef, Reason, hex_digest, record::Record, some_of},
    plan::{
        bundle::{Bundle, Wanted},
        hooks::annotations::Occasion,
        options::{Command, HookChoice, Options},
        record::instance::Instance,
        remove::removal::Removal,
        snapshot::Snapshot,
        write::{
            ownership,
            step::{Intent, Step},
        },
    },
};

/// The kinds that Kubernetes' own `edit` role may write, by API group.
#[rustfmt::skip]
const EDITABLE: [(&str, &[&str]); 8] = [
    ("", &["ConfigMap", "PersistentVolumeClaim", "Pod", "ReplicationController", "Secret", "Service", "ServiceAccount"]),
    ("apps", &["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"]),
    ("autoscaling", &["HorizontalPodAutoscaler"]),
    ("batch", &["CronJob", "Job"]),
    ("coordination.k8s.io", &["Lease"]),
    ("networking.k8s.io", &["Ingress", "NetworkPolicy"]),
    ("policy", &["PodDisruptionBudget"]),
    ("resource.k8s.io", &["ResourceClaim", "ResourceClaimTemplate"]),
];

/// Whether whoever can forge a record in the namespace `home` can write this object too.
fn is_editable(object: &ObjectRef, home: &str) -> bool {
    let kind = object.group_kind();
    let names =
        |(group, kinds): &(&str, &[&str])| *group == kind.group && kinds.contains(&&*kind.kind);
    object.namespace == home && EDITABLE.iter().any(names)
}

/// How the list of what was vouched for names an object, whatever its content.
fn name_token(object: &ObjectRef) -> String {
    let name = format!(
        "{}/{}/{}",
        object.group_kind(),
        object.namespace,
        object.name
    );
    hex_digest(name.as_bytes(), 24)
}

/// What this run vouches for: the members that it prunes, and the hooks that the user gave it.
pub fn to_vouch_for(
    bundle: &Bundle,
    removal: &Removal,
    record: &Record,
    options: &Options,
) -> Vec<String> {
    if !options.command.applies() {
        return Vec::new();
    }
    let needs_it = |object: &ObjectRef| !is_editable(object, &record.namespace);
    let pruned = (removal.deletions.iter())
        .map(|deletion| deletion.live.reference())
        .filter(needs_it);
    let hooks = bundle.hooks.iter().filter(|wanted| {
        let runs_later = wanted.runs_on(Occasion::Rollback) || wanted.runs_on(Occasion::Test);
        !options.is_stored && runs_later && needs_it(&wanted.object)
    });
    (pruned.map(|object| name_token(&object)))
        .chain(hooks.map(|wanted| wanted.digest.clone()))
        .collect()
}

/// Whether the snapshot must hold what was vouched for.
pub fn needs_vouched(bundle: &Bundle, record: &Record, options: &Options) -> bool {
    matches!(options.command, Command::Rollback(_) | Command::Test)
        && record.has_vouched
        && (bundle.selected()).any(|wanted| !is_editable(&wanted.object, &record.namespace))
}

/// The refusals of a run from stored input. An automatic rollback fails those steps, and goes on.
pub fn check_steps(
    steps: &mut [Step],
    instance: &Instance,
    snapshot: &Snapshot,
    options: &Options,
) -> Vec<Failure> {
    let record = &instance.record;
    let mut problems = Vec::new();
    if !options.is_stored || options.command == Command::Apply {
        return problems;
    }
    for step in steps {
        if !step.intent.writes() || is_editable(step.object(), &record.namespace) {
            continue;
        }
        let is_vouched_for = options.trusts_revision
            || options.command.deletes()
            || snapshot.vouched.contains(&step.wanted.digest)
            || snapshot.vouched.contains(&name_token(step.object()));
        let cause = match snapshot.get(&step.object().key()) {
            Ok(Some(live)) if ownership::is_member(&live.metadata, record) => continue,
            Ok(Some(_)) => "it does not name the record, so a stored revision may not change it: apply its manifest".to_owned(),
            _ if is_vouched_for => continue,
            _ => format!(
                "only the stored revision asks for it, and whoever may write Secrets in the namespace {} can change that: read it with `earmark history --revision`, and add --trust-revision",
                record.namespace
            ),
        };
        let failure = Failure::refusal(Reason::Forbidden, cause);
        if options.is_automatic {
            step.intent = Intent::Fail(failure);
        } else {
            problems.push(step.wanted.with_origin(failure));
        }
    }
    problems
}

/// A delete lends its rights unasked only to hooks that `edit` could have created.
pub fn check_delete_hooks<'a>(
    due: impl Iterator<Item = &'a Arc<Wanted>>,
    record: &Record,
    options: &Options,
) -> Result<(), Failure> {
    let beyond: Vec<_> = (due.map(|wanted| &wanted.object))
        .filter(|object| !is_editable(object, &record.namespace))
        .collect();
    if beyond.is_empty() || options.hooks != HookChoice::AsNeeded {
        return Ok(());
    }
    Err(Failure::refusal(
        Reason::Forbidden,
        format!(
            "its delete hooks include {}, which the `edit` role of the namespace {} could not create, though it can change the stored hooks. Read them with `earmark history {} --revision N`. Then add --run-hooks to run them, or --no-hooks to delete without them",
            some_of(beyond),
            record.namespace,
            record.instance
        ),
    ))
}

/// Where `--labelled` may take an object for its label. The record names the namespaces and the label
/// key, and a forged one must not turn the search on someone else's objects.
pub struct LabelReach<'a> {
    instance: &'a Instance,
    namespaces: HashSet<&'a str>,
}

impl<'a> LabelReach<'a> {
    pub fn of(instance: &'a Instance, snapshot: &'a Snapshot) -> Self {
        let mut namespaces = HashSet::from(["", &*instance.record.namespace]);
        for live in snapshot.objects.values().flatten().flatten() {
            if ownership::is_member(&live.metadata, &instance.record) {
                namespaces.insert(match live.kind() {
                    Kind::Namespace => &live.metadata.name,
                    _ => &live.metadata.namespace,
                });
            }
        }
        Self {
            instance,
            namespaces,
        }
    }

    pub fn covers(&self, live: &Live) -> bool {
        if self.instance.has_clusters_key {
            return self.namespaces.contains(&*live.metadata.namespace);
        }
        is_editable(&live.reference(), &self.instance.record.namespace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edit_reaches_only_its_own_kinds_in_its_own_namespace() {
        for (api_version, kind, namespace, expected) in [
            ("batch/v1", "Job", "home", true),
            ("batch/v1", "Job", "far", false),
            ("v1", "ServiceAccount", "home", true),
            ("v1", "Endpoints", "home", false),
            ("v1", "ResourceQuota", "home", false),
            ("rbac.authorization.k8s.io/v1", "Role", "home", false),
            ("example.com/v1", "Job", "home", false),
        ] {
            let object =
                crate::model::Resource::new(api_version, kind, "", true).object(namespace, "a");
            assert_eq!(is_editable(&object, "home"), expected, "{object}");
        }
    }
}

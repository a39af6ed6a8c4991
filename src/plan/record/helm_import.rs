//! Which objects are a Helm release's, and how they enter a record.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use crate::{
    model::{
        ClaimSet, Failure, InstanceId, Live, Metadata, ObjectKey, marks, printable,
        record::{Entry, Record},
        revision::{Revision, RevisionInfo},
    },
    plan::{
        bundle::{Bundle, Wanted},
        edit_role::is_editable,
        options::Options,
        write::{
            manifest, order,
            ownership::{self, Ownership},
        },
    },
    tag,
};

const HOOK: &str = "helm.sh/hook";

/// The objects that `--from-helm` makes members before it applies anything.
pub struct HelmImport {
    /// What auto mode calls the release.
    pub auto_id: Option<InstanceId>,
    /// An entry has a UID and no digest until its first write, which takes Helm's fields.
    pub entries: Vec<Entry>,
    claim_sets: Vec<ClaimSet>,
    /// Helm's revisions that the history lacks, oldest first. They are stored before the run's own.
    pub revisions: Arc<[(RevisionInfo, Revision)]>,
}

impl HelmImport {
    /// `stored` are Helm's revisions, and `live` what exists under their names and the bundle's.
    pub fn of(
        release: &str,
        stored: &[Bundle],
        bundle: &Bundle,
        live: &HashMap<ObjectKey, Live>,
        record: &Record,
    ) -> Self {
        let mut takeover = Self {
            auto_id: marks::qualified_id(release, &record.namespace),
            entries: Vec::new(),
            claim_sets: Vec::new(),
            revisions: Arc::default(),
        };
        let key = |wanted: &Wanted| wanted.object.key();
        let plain = || stored.iter().flat_map(|stored| &stored.plain);
        let hooks = || stored.iter().flat_map(|stored| &stored.hooks);
        let was_plain: HashSet<_> = plain().map(|wanted| key(wanted)).collect();
        let was_hook: HashSet<_> = hooks().map(|wanted| key(wanted)).collect();
        let mut seen: HashSet<_> = (record.inventory.iter())
            .map(|entry| (entry.object.key(), &*entry.uid))
            .filter(|(key, uid)| {
                live.get(key).is_some_and(|live| {
                    live.uid() == *uid && ownership::is_member(&live.metadata, record)
                })
            })
            .map(|(key, _)| key)
            .collect();
        let new = bundle.plain.iter().chain(&bundle.hooks);
        let is_wanted: HashSet<_> = new.clone().map(|wanted| key(wanted)).collect();
        for wanted in plain().chain(hooks()).chain(new) {
            let key = key(wanted);
            let Some(live) = live.get(&key).filter(|_| seen.insert(key.clone())) else {
                continue;
            };
            let is_hook = live.metadata.annotation(HOOK).is_some() && !was_plain.contains(&key);
            let is_own = match tag::marked_release(&live.metadata) {
                Some(marked) => marked == (release, &*record.namespace),
                // Helm marks neither its hooks nor what comes from `crds/`.
                // A stored hook may never have run, so it is no claim to a privileged object.
                None if is_hook => {
                    (was_hook.contains(&key) || is_left_by(release, &live.metadata))
                        && (is_wanted.contains(&key)
                            || is_editable(&wanted.object, &record.namespace))
                }
                // So nothing shows which release installed such a CRD, or who else needs it.
                None if key.kind.is_crd() => false,
                // Someone has replaced it. Helm would write over it, but only a mark allows a prune.
                None => was_plain.contains(&key) && is_wanted.contains(&key),
            };
            if is_own && takeover.is_free(&live.metadata, record) {
                takeover.entries.push(Entry {
                    uid: live.uid().to_owned(),
                    hook: is_hook,
                    expires: manifest::expires(&wanted.manifest),
                    ..Entry::new(wanted.object.clone(), order::usual(&key.kind))
                });
                takeover
                    .claim_sets
                    .extend(manifest::claim_set(&wanted.manifest));
            }
        }
        takeover
    }

    /// Whether no other instance has the object.
    pub fn is_free(&self, live: &Metadata, record: &Record) -> bool {
        match ownership::of(live, None, record) {
            Ownership::Ours | Ownership::Unclaimed => true,
            Ownership::Labelled(id) => self.auto_id.iter().any(|auto| auto.as_str() == id),
            Ownership::Recorded(..) => false,
        }
    }

    /// Makes them members of the record.
    pub fn enter(&self, record: &mut Record) {
        let keys: HashSet<_> = self.entries.iter().map(|own| own.object.key()).collect();
        (record.inventory).retain(|entry| !keys.contains(&entry.object.key()));
        record.inventory.extend(self.entries.iter().cloned());
        record.adopting = self.entries.iter().map(|own| own.uid.clone()).collect();
        for set in &self.claim_sets {
            if !record.claim_sets.contains(set) {
                record.claim_sets.push(set.clone());
            }
        }
    }
}

/// Refuses a release that cannot be taken over. `namespace` is the one that it installs into.
pub fn check(
    namespace: &str,
    is_deployed: bool,
    record: &Record,
    options: &Options,
) -> Result<(), Failure> {
    let cause = if namespace != record.namespace {
        &format!(
            "it is stored here but installed in the namespace {}, so a controller such as Flux's manages it: remove it there, keeping its objects, and use --adopt",
            printable(namespace)
        )
    } else if options.rollback_on_failure && !is_deployed && record.last_good_revision().is_none() {
        "it has never succeeded, so --rollback-on-failure has no revision to return to: leave it out"
    } else if options.history == Some(0) {
        "its manifest must be stored as a revision: leave out --history 0"
    } else {
        return Ok(());
    };
    Err(Failure::bad_input(cause))
}

/// Those of Helm's revisions that are newer than the record's. Each keeps its number if that is free.
pub fn new_revisions(
    mut helms: Vec<(RevisionInfo, Revision)>,
    record: &Record,
) -> Vec<(RevisionInfo, Revision)> {
    helms.retain(|(info, _)| {
        record
            .revisions
            .last()
            .is_none_or(|last| info.time > last.time)
    });
    let mut next = record.next_revision();
    for (info, _) in &mut helms {
        info.revision = info.revision.max(next);
        next = info.revision.saturating_add(1);
    }
    helms
}

/// Makes the record that of an installed instance with this history.
pub fn enter_revisions(record: &mut Record, release: &str, revisions: &[(RevisionInfo, Revision)]) {
    for (info, _) in revisions {
        record.revisions.push(info.clone());
        record.ahead_of_history = false;
        record.last_success_is_unstored = Some(false);
    }
    record.installed = true;
    record.from_helm = Some(release.to_owned());
    record.release.get_or_insert_with(|| release.to_owned());
}

/// Whether Helm made this as a hook, and nothing says that it was for another release.
pub fn is_left_by(release: &str, live: &Metadata) -> bool {
    let named = tag::marked_release(live).map(|(name, _)| name);
    let named = named.or(live.label("app.kubernetes.io/instance"));
    live.annotation(HOOK).is_some()
        && named.is_none_or(|name| name == release)
        && live.writers().any(|entry| entry.manager.contains("helm"))
}

/// What to add to the advice about an object that is not a member.
pub fn hint(live: &Metadata) -> String {
    ownership::helm_release(live).map_or_else(String::new, |(name, _)| {
        let name = printable(name);
        format!(". It is Helm's, and --from-helm {name} takes over its whole release")
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        model::{Catalog, Kind, Manifest, Origin},
        plan::{bundle::Input, options::Command},
    };

    /// Whether it is taken, and then whether as a hook.
    fn taken(metadata: Value, is_stored: bool, is_wanted: bool) -> Option<bool> {
        let now = jiff::Timestamp::UNIX_EPOCH;
        let record = Record::new("id".parse().unwrap(), "n".into(), "key".into(), now);
        let (resource, mut catalog) = (Kind::ConfigMap.resource(), Catalog::default());
        catalog.add(crate::model::Resource::clone(resource));
        let hook = &metadata["annotations"][HOOK];
        let annotations = json!(hook.is_string().then(|| json!({HOOK: hook})));
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "annotations": annotations}});
        let bundle = |has_it: bool| {
            let origin = Origin {
                file: "f".into(),
                line: 1,
            };
            let object = (&object).into();
            let input = Input {
                manifests: Vec::from_iter(has_it.then_some(Manifest { object, origin })),
                ..Input::default()
            };
            Bundle::resolve(input, &record, &catalog, &Options::of(Command::Apply))
        };
        let live = Live {
            resource: crate::model::Resource::clone(resource).into(),
            metadata: Metadata::of(&json!({"metadata": metadata})),
            detail: None,
        };
        let live = [(resource.object("n", "a").key(), live)].into();
        let stored = [bundle(is_stored)];
        let takeover = HelmImport::of("r", &stored, &bundle(is_wanted), &live, &record);
        takeover.entries.first().map(|entry| entry.hook)
    }

    #[test]
    fn only_what_is_the_releases_is_taken() {
        let marks = |name, namespace| json!({"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace});
        let labelled = |id| json!({"annotations": marks("r", "n"), "labels": {"key": id}});
        let hook = |manager, release| json!({"annotations": {HOOK: "test"}, "labels": {"app.kubernetes.io/instance": release}, "managedFields": [{"manager": manager}]});
        let mut recorded = json!({"annotations": marks("r", "n")});
        recorded["annotations"]["earmark.dev/record"] = json!("n/other");
        for (metadata, is_stored, is_wanted, expected) in [
            (labelled("r.n"), true, false, Some(false)),
            (labelled("id"), false, true, Some(false)),
            (labelled("other"), true, true, None),
            (recorded, true, true, None),
            (json!({"annotations": marks("q", "n")}), true, true, None),
            (json!({"annotations": marks("r", "m")}), true, true, None),
            (json!({}), true, true, Some(false)),
            (json!({}), true, false, None),
            (json!({}), false, true, None),
            (hook("helm", "r"), true, false, Some(true)),
            (hook("helm", "r"), false, true, Some(true)),
            (hook("helm", "q"), false, true, None),
            (hook("kubectl", "r"), false, true, None),
        ] {
            let case = format!("{metadata} {is_stored} {is_wanted}");
            assert_eq!(taken(metadata, is_stored, is_wanted), expected, "{case}");
        }
    }
}

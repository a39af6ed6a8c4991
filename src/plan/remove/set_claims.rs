//! The volume claims of StatefulSets. No record lists them, and they outlive their set. Anyone can
//! give a claim such a name, so it takes more than that to make it the set's.

use std::collections::{HashMap, HashSet};

use crate::{
    model::{
        ClaimSet, Kind, Live, ObjectKey,
        names::{CLAIM_OF_ANNOTATION, RECORD_ANNOTATION},
    },
    plan::{
        event::Event,
        options::Options,
        record::instance::Instance,
        remove::{
            deletion::{DeleteReason, Deletion},
            kept::Kept,
            removal::Removal,
            uses,
        },
        snapshot::Snapshot,
        write::ownership,
    },
};

/// Volume claims by their namespace, and their name without its ordinal.
pub struct ByStem<'a>(HashMap<(String, String), Vec<&'a Live>>);

impl<'a> ByStem<'a> {
    pub fn of(objects: &'a [Live]) -> Self {
        let mut claims = HashMap::<_, Vec<_>>::new();
        for claim in objects
            .iter()
            .filter(|live| live.kind() == Kind::VolumeClaim)
        {
            let stem = claim.metadata.name.rsplit_once('-').unwrap_or_default().0;
            claims
                .entry((claim.metadata.namespace.clone(), stem.to_owned()))
                .or_default()
                .push(claim);
        }
        Self(claims)
    }

    pub fn named_for(&self, set: &ClaimSet) -> impl Iterator<Item = &'a Live> {
        let stems = set
            .templates
            .iter()
            .map(|template| (set.namespace.clone(), format!("{template}-{}", set.set)));
        stems
            .filter_map(|stem| self.0.get(&stem))
            .flatten()
            .copied()
    }
}

/// Adds the claims of the sets that are going or gone. `dropped` are the entries that may go.
pub fn add(
    removal: &mut Removal,
    dropped: &HashSet<ObjectKey>,
    instance: &Instance,
    snapshot: &Snapshot,
    options: &Options,
) {
    let (record, claims) = (&instance.record, Kind::VolumeClaim.resource());
    if !options.prune
        || !options
            .kinds
            .admits(&snapshot.catalog.describe(&claims.object("", "")))
    {
        return;
    }
    let going: HashSet<_> = (removal.deletions.iter())
        .map(|deletion| deletion.live.uid().to_owned())
        .collect();
    let (by_stem, mut mounted) = (ByStem::of(&snapshot.related), HashSet::new());
    for near in &snapshot.related {
        if let Some(owner) = near.metadata.controller() {
            mounted.extend(uses::used_by(near).map(|key| (&*owner.uid, key)));
        }
    }
    for set in &record.claim_sets {
        let key = set.owner().key();
        let is_member = instance.inventory.contains_key(&key);
        if is_member && !dropped.contains(&key) {
            continue;
        }
        let all = claims.object(&set.namespace, &format!("*-{}-*", set.set));
        let live = match snapshot.get(&key) {
            Ok(live) => live,
            Err(failure) => {
                removal.notes.push(Event::failed(&all, failure.clone()));
                continue;
            }
        };
        if let Some(live) = live.filter(|live| !going.contains(live.uid())) {
            let is_taken = !is_member || !ownership::is_member(&live.metadata, record);
            removal
                .lost_claim_sets
                .extend(is_taken.then(|| set.clone()));
            continue;
        }
        if let Err(failure) = snapshot.claims.check_listed(&set.namespace) {
            removal.has_unknown = true;
            if options.allow.volumes {
                removal.notes.push(Event::failed(&all, failure));
            }
            continue;
        }
        removal.claim_sets.push(set.clone());
        let body = live.and_then(|live| live.detail.as_ref());
        let is_live_set = body.and_then(ClaimSet::of).as_ref() == Some(set);
        for claim in by_stem.named_for(set) {
            if !(is_free(claim, set, instance) && (is_live_set || is_tied(claim, instance))) {
                continue;
            }
            let is_mounted = live.is_some_and(|live| mounted.contains(&(live.uid(), claim.key())));
            if is_mounted || is_proven(claim, set, instance) {
                let after = Vec::from_iter(live.map(|live| live.uid().to_owned()));
                removal.consider(
                    Deletion {
                        after,
                        ..Deletion::new(claim, DeleteReason::StatefulSet)
                    },
                    instance,
                    snapshot,
                    options,
                );
                removal
                    .mounted_claims
                    .extend(is_mounted.then(|| claim.uid().to_owned()));
            } else if set.labels.is_empty() {
                removal.keep(claim, Kept::InDoubt(set.owner().to_string()));
            }
        }
        if is_live_set && set.namespace != record.namespace {
            let is_own =
                |claim: &&Live| set.names(&claim.metadata) && is_proven(claim, set, instance);
            removal
                .far_claims
                .extend(by_stem.named_for(set).filter(is_own).cloned());
        }
    }
}

/// Whether it has a name of the set's, and nothing else has a say: no owner, record or other instance.
fn is_free(claim: &Live, set: &ClaimSet, instance: &Instance) -> bool {
    let (metadata, record) = (&claim.metadata, &instance.record);
    set.names(metadata)
        && metadata.owner_references.is_empty()
        && metadata.annotation(RECORD_ANNOTATION).is_none()
        && (metadata.label(&record.label_key)).is_none_or(|id| id == record.instance.as_str())
}

/// Whether the record's word counts once the set is gone. Whoever can forge the record can delete
/// the claims beside it anyway. A claim in another namespace must name the record.
fn is_tied(claim: &Live, instance: &Instance) -> bool {
    let record = &instance.record;
    claim.metadata.namespace == record.namespace
        || claim.metadata.annotation(CLAIM_OF_ANNOTATION) == Some(&record.address())
}

fn is_proven(claim: &Live, set: &ClaimSet, instance: &Instance) -> bool {
    (!set.labels.is_empty() && set.makes(&claim.metadata))
        || instance.record.mounted_claims.contains(claim.uid())
}

/// Whether a claim is a set's, by what the record knows.
pub fn is_of(claim: &Live, set: &ClaimSet, instance: &Instance) -> bool {
    is_free(claim, set, instance) && is_tied(claim, instance) && is_proven(claim, set, instance)
}

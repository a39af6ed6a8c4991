//! What carries the instance's ID without being in its record: what other clients created.

use std::collections::HashSet;

use crate::{
    model::{
        Kind, Live, Manager, ObjectExt, names::RECORD_ANNOTATION, namespace_defaults,
        record::Record, some_of,
    },
    plan::{
        event::Event,
        options::Options,
        record::instance::Instance,
        remove::{
            deletion::{DeleteReason, Deletion},
            kept::Kept,
            removal::Removal,
            rivals::Rivals,
        },
        snapshot::Snapshot,
        trust,
    },
};

impl Removal {
    /// Takes what other clients created under the ID. What has a controller is left to that.
    pub fn add_labelled(&mut self, instance: &Instance, snapshot: &Snapshot, options: &Options) {
        let record = &instance.record;
        let reach = trust::LabelReach::of(instance, snapshot);
        let (going, defaults) = (
            self.going(&snapshot.related),
            namespace_defaults(snapshot.related.iter()),
        );
        let is_stray = |near: &&Live| {
            near.metadata.label(&record.label_key) == Some(record.instance.as_str())
                && reach.covers(near)
                && (instance.inventory.get(&near.key())).is_none_or(|entry| entry.uid != near.uid())
                && !(near.is_bookkeeping()
                    || near.kind() == Kind::Lease
                    || defaults.contains(near.uid()))
                && !(going.contains(near.uid()) || self.judged.contains(near.uid()))
        };
        let mut strays: Vec<_> = snapshot.related.iter().filter(is_stray).collect();
        strays.sort_by_key(|stray| stray.metadata.controller().is_some());
        let services: HashSet<_> = (self.deletions.iter().map(|deletion| &deletion.live))
            .chain(strays.iter().copied())
            .filter(|live| live.kind() == Kind::Service)
            .map(|live| (live.metadata.namespace.clone(), live.metadata.name.clone()))
            .collect();
        strays.retain(|stray| {
            let name = (
                stray.metadata.namespace.clone(),
                stray.metadata.name.clone(),
            );
            stray.kind() != Kind::Endpoints || !services.contains(&name)
        });
        let (controlled, free): (Vec<_>, Vec<_>) = strays
            .into_iter()
            .partition(|stray| stray.metadata.controller().is_some());
        let (id, settings) = (&record.instance, &instance.settings);
        let rivals = Rivals::new(id, &snapshot.related, &snapshot.surroundings, settings);
        for stray in free {
            let rival = || rivals.against(stray, options.allow.volumes);
            match other_instance(stray, record, snapshot).or_else(rival) {
                None if !options.labelled => self.left_behind.push(stray.reference()),
                Some(_) if !options.labelled => {}
                _ if is_provisioned(stray) => {
                    self.notes.push(Event::skipped(
                        &stray.reference(),
                        "it is left to its reclaim policy",
                    ));
                }
                Some(why) => self.keep(stray, why),
                None => self.consider(
                    Deletion {
                        manager: Manager::by_marks(stray, settings)
                            .or_else(|| Manager::by_hints(stray)),
                        ..Deletion::new(stray, DeleteReason::Label)
                    },
                    instance,
                    snapshot,
                    options,
                ),
            }
        }
        let going = self.going(&snapshot.related);
        for stray in controlled
            .into_iter()
            .filter(|stray| options.labelled && !going.contains(stray.uid()))
        {
            let owner = stray
                .metadata
                .controller()
                .map(|owner| format!("{} {}", owner.kind, owner.name));
            self.keep(stray, Kept::Owned(owner.unwrap_or_default()));
        }
    }
}

/// Why an object that carries the ID is, or may be, another instance's of that ID.
fn other_instance(stray: &Live, record: &Record, snapshot: &Snapshot) -> Option<Kept> {
    let (id, metadata) = (&record.instance, &stray.metadata);
    if let Some(named) = metadata.annotation(RECORD_ANNOTATION) {
        let (namespace, other) =
            Record::parse_address(named).filter(|_| named != record.address())?;
        return Some(Kept::Owned(format!(
            "the instance {other} in the namespace {namespace}"
        )));
    }
    let is_home = stray.kind() == Kind::Namespace && metadata.name == record.namespace;
    let place = if is_home {
        &metadata.name
    } else {
        &metadata.namespace
    };
    let rivals = match &snapshot.same_id_elsewhere {
        None if place.is_empty() => "another namespace, whose records you may not list".to_owned(),
        Some(homes) if homes.contains(place) || place.is_empty() && !homes.is_empty() => {
            format!("the namespace {}", some_of(homes))
        }
        _ => return None,
    };
    Some(Kept::Ambiguous(format!("the instance {id} in {rivals}")))
}

fn is_provisioned(stray: &Live) -> bool {
    let is_reclaimed = |volume: &serde_json::Value| {
        volume.text("/spec/persistentVolumeReclaimPolicy") == "Delete"
            && !volume.text("/spec/claimRef/uid").is_empty()
    };
    stray.kind() == Kind::Volume
        && (stray
            .metadata
            .annotation("pv.kubernetes.io/provisioned-by")
            .is_some()
            || stray.detail.as_ref().is_some_and(is_reclaimed))
}

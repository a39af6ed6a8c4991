//! Which objects a run removes: the members that it drops, their claims, and what goes with them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use crate::{
    model::{Catalog, Kind, Live, ObjectRef, Reason, Trait, record::Entry},
    plan::{
        bundle::{Bundle, Wanted},
        event::{Action, Effect, Event},
        hooks::annotations,
        options::{Command, Options},
        record::instance::Instance,
        remove::{
            claim_owners, collector,
            deletion::{DeleteReason, Deletion},
            hook_secrets,
            kept::{self, Kept},
            removal::Removal,
            set_claims, uses,
        },
        snapshot::Snapshot,
        trust,
        write::{manifest, ownership, step::Step},
    },
};

impl Bundle {
    /// The entries that this run is to remove, guards aside, given the hooks that it runs.
    pub fn dropped<'a>(
        &'a self,
        instance: &'a Instance,
        catalog: &'a Catalog,
        options: &'a Options,
        running: &[Step],
    ) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let left_out = self.left_out.iter().chain(&self.never_applied);
        let named = (self.plain.iter().chain(&self.hooks)).map(|wanted| &wanted.object);
        let mut spared: HashSet<_> = self.spared.iter().map(ObjectRef::key).collect();
        let mut generators = Vec::new();
        if options.command.deletes() {
            // These may have other UIDs by then, and go in a stage of their own.
            let is_cleared = |step: &&Step| {
                instance
                    .inventory
                    .get(&step.object().key())
                    .is_some_and(|entry| entry.hook)
                    && kept::is_expendable(step.wanted.manifest.head(), None)
            };
            spared.extend(
                running
                    .iter()
                    .filter(is_cleared)
                    .map(|step| step.object().key()),
            );
        } else {
            spared.extend(
                named
                    .chain(left_out.map(|(object, _)| object))
                    .map(ObjectRef::key),
            );
            // What a `generateName` hook made stays until it runs again.
            let runs = |wanted: &Wanted| {
                running
                    .iter()
                    .any(|step| step.wanted.digest == wanted.digest)
            };
            generators.extend(
                self.hooks
                    .iter()
                    .filter(|wanted| wanted.is_generated() && !runs(wanted)),
            );
        }
        instance.inventory.iter().filter_map(move |(key, entry)| {
            let is_generated =
                |wanted: &&Arc<Wanted>| annotations::is_made_by(entry, &wanted.object);
            // A chart may render a hook on install alone, such as a Secret with a generated password.
            let is_lasting_hook = entry.hook
                && !options.command.deletes()
                && !key.kind.has(Trait::RunsOnce)
                && !self
                    .hooks
                    .iter()
                    .any(|wanted| wanted.is_generated() && is_generated(&wanted));
            // What `test` left under the name that an earlier render drew.
            let is_same_test = |wanted: &Arc<Wanted>| {
                wanted.is_test()
                    && !wanted.is_generated()
                    && manifest::is_same_digest(&entry.digest, &wanted.digest)
            };
            let is_spared = spared.contains(key)
                || (entry.hook && options.command.applies() && self.hooks.iter().any(is_same_test))
                || is_lasting_hook
                || generators.iter().any(is_generated)
                || (matches!(options.command, Command::Rollback(_))
                    && (key.kind.is_crd() || entry.adopted));
            let is_dropped = options.prune
                && !is_spared
                && options.kinds.admits(&catalog.describe(&entry.object));
            is_dropped.then_some(entry)
        })
    }
}

impl Removal {
    pub fn of<'a>(
        dropped: impl Iterator<Item = &'a Entry>,
        instance: &Instance,
        snapshot: &Snapshot,
        options: &Options,
    ) -> Self {
        let (mut removal, record) = (Self::default(), &instance.record);
        removal.incomplete = snapshot.incomplete.clone();
        let dropped: Vec<_> = dropped.collect();
        let keys: HashSet<_> = dropped.iter().map(|entry| entry.object.key()).collect();
        let staying: Vec<_> = (instance.inventory.keys().filter(|key| !keys.contains(key)))
            .filter_map(|key| snapshot.get(key).ok()?)
            .collect();
        removal.add_members(&dropped, &staying, instance, snapshot, options);
        // A run that was killed may have made the namespace and no record.
        let home = Kind::Namespace.resource().object("", &record.namespace);
        if let Ok(Some(home)) = snapshot.get(&home.key())
            && options.command.deletes()
            && ownership::is_member(&home.metadata, record)
        {
            removal.consider(
                Deletion::new(home, DeleteReason::Member),
                instance,
                snapshot,
                options,
            );
        }
        set_claims::add(&mut removal, &keys, instance, snapshot, options);
        if options.command.deletes() {
            removal.add_labelled(instance, snapshot, options);
        }
        removal.keep_what_would_take_the_kept();
        removal.add_descendants(&staying, instance, snapshot, options);
        removal.is_held &= (removal.deletions.iter()).any(|deletion| {
            deletion.live.resource.kind.class() == crate::model::record::Class::Workload
        });
        removal
    }

    fn add_members(
        &mut self,
        dropped: &[&Entry],
        staying: &[&Live],
        instance: &Instance,
        snapshot: &Snapshot,
        options: &Options,
    ) {
        // One object can have two entries, if its kind moved to another API group.
        let staying: HashSet<_> = staying.iter().map(|live| live.uid()).collect();
        let hooks = instance.record.hooks.iter().flatten();
        let hooks: HashSet<_> = hooks.map(|state| state.object.key()).collect();
        let mut absent = HashMap::new();
        for entry in dropped {
            let key = entry.object.key();
            match snapshot.get(&key) {
                Ok(Some(live))
                    if !(staying.contains(live.uid()) || self.judged.contains(live.uid())) =>
                {
                    let reason = if entry.hook {
                        DeleteReason::Hook
                    } else {
                        DeleteReason::Member
                    };
                    let order = entry.order;
                    self.consider(
                        Deletion {
                            order,
                            is_idle_hook: options.command.deletes()
                                && !entry.hook
                                && hooks.contains(&key),
                            ..Deletion::new(live, reason)
                        },
                        instance,
                        snapshot,
                        options,
                    );
                    self.forgotten.extend((live.key() != key).then_some(key));
                }
                Ok(Some(_)) => self.forgotten.push(key),
                Ok(None) => {
                    absent.extend((!entry.uid.is_empty()).then_some((&*entry.uid, &entry.object)));
                    self.forgotten.push(key);
                }
                Err(failure)
                    if failure.reason == Reason::Forbidden
                        && snapshot.catalog.nearest(&entry.object).is_err() =>
                {
                    self.has_unknown = true;
                    let why = Kept::Unserved(failure.message.clone());
                    self.notes.push(Event::new(
                        &entry.object,
                        Action::Kept,
                        why,
                        Effect::Retired,
                    ));
                }
                Err(failure) => {
                    self.is_held |=
                        key.kind.is_custom() && snapshot.catalog.nearest(&entry.object).is_ok();
                    self.notes
                        .push(Event::failed(&entry.object, failure.clone()));
                }
            }
        }
        self.gone = trust::gone(absent, snapshot);
    }

    /// Kubernetes deletes some objects with another that they do not name as an owner.
    fn keep_what_would_take_the_kept(&mut self) {
        let takers: HashMap<_, _> = (self.kept.iter())
            .filter_map(|(kept, _)| Some((uses::taken_with(kept)?, kept.reference().to_string())))
            .collect();
        let takes = |deletion: &mut Deletion| {
            !takers.is_empty() && takers.contains_key(&deletion.live.key())
        };
        for Deletion { live, .. } in self.deletions.extract_if(.., takes) {
            let why = Kept::TakesAlong(takers[&live.key()].clone());
            self.kept.push((live, why));
        }
    }

    /// Judges the volume claims and marked objects that go with an owner, and spares from the garbage collector whatever
    /// is kept or still wanted.
    fn add_descendants(
        &mut self,
        staying: &[&Live],
        instance: &Instance,
        snapshot: &Snapshot,
        options: &Options,
    ) {
        if self.deletions.is_empty() && self.gone.is_empty() {
            return;
        }
        let members = snapshot
            .related
            .iter()
            .filter(|near| instance.inventory.contains_key(&near.key()));
        let mut staying: Vec<_> = (staying.iter().copied().chain(members))
            .filter(|live| !self.judged.contains(live.uid()))
            .collect();
        staying.retain(|live| self.judged.insert(live.uid().to_owned()));
        let going = self.going(&snapshot.related);
        // A Pod or a ReplicaSet has its mark from its template or its owner.
        let is_marked = |near: &Live| {
            !near.kind().has(Trait::Child)
                && kept::mark_of(&near.metadata, Some(options.command.deletes())).is_some()
        };
        for near in &snapshot.related {
            if going.contains(near.uid()) && (claim_owners::holds_data(near) || is_marked(near)) {
                self.consider(Deletion::with_owners(near), instance, snapshot, options);
            }
        }
        self.keep_what_would_take_the_kept();
        let going = self.going(&snapshot.related);
        // Whether an install hook's Secret stays is known only after its owner has gone.
        let undecided = self.deletions.iter().filter(|own| own.is_install_secret());
        let stays = (staying.into_iter())
            .chain(self.kept.iter().map(|(live, _)| live))
            .chain(undecided.map(|deletion| &deletion.live));
        self.detached = stays
            .filter(|live| collector::is_collected(&live.metadata, &going))
            .cloned()
            .collect();
        let planned: HashSet<_> = self
            .deletions
            .iter()
            .map(|deletion| deletion.live.key())
            .collect();
        let follows = |near: &&Live| {
            !self.judged.contains(near.uid())
                && (going.contains(near.uid())
                    || near.kind() == Kind::Endpoints
                        && uses::taken_with(near).is_some_and(|key| planned.contains(&key)))
        };
        self.descendants = snapshot.related.iter().filter(follows).cloned().collect();
        self.operands_claim = hook_secrets::operands_claim(&self.descendants, snapshot, &going);
        let users = uses::users(&snapshot.related, &going);
        let used = self.deletions.iter().filter(|Deletion { live, .. }| {
            users.contains_key(&live.key())
                || (snapshot.has_unread_pods && live.kind().has(Trait::UsedByPods))
        });
        self.in_use = used
            .map(|deletion| deletion.live.uid().to_owned())
            .collect();
    }
}

//! The state of a run between its stages.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::{
    applier::{
        context::{Context, Notice},
        draft::Draft,
    },
    model::{Catalog, ObjectKey, Packed},
    plan::{
        Plan,
        event::{Change, Event},
        hooks::policy::Afterwards,
        options::Options,
        record::instance::Instance,
        remove::progress::RemovalProgress,
    },
    wait,
};

pub struct Executor<'a> {
    pub context: &'a Context<'a>,
    pub plan: &'a Plan,
    pub options: &'a Options,
    pub bodies: &'a HashMap<ObjectKey, Packed>,
    /// The UIDs that a question listed as kept.
    pub shown_kept: Option<&'a HashSet<String>>,
    pub instance: &'a mut Instance,
    /// Grows as the bundle brings new kinds.
    pub catalog: Catalog,
    pub report: &'a mut Vec<Change>,
    /// What has been told, and is not yet in the record and the report.
    pub events: Vec<Event>,
    /// What this run created before it had the lock.
    pub created_early: HashSet<ObjectKey>,
    /// What has been written and not yet seen ready, by step.
    pub unready: BTreeMap<usize, wait::Target>,
    /// The hooks that have run and that a policy may remove: each one's step and UID, and when.
    pub hooks: Vec<(usize, String, Afterwards)>,
    pub removed: RemovalProgress,
    /// The deletions that came before their stage, since a wait needed them.
    pub pruned_first: HashSet<usize>,
    /// Whether the record has to outlast a delete.
    pub keeps_record: bool,
    /// No failure has stopped the stages, though objects of a rollback may have failed.
    pub ran_every_stage: bool,
}

impl<'a> Executor<'a> {
    pub fn new(
        context: &'a Context<'a>,
        draft: &'a Draft,
        instance: &'a mut Instance,
        report: &'a mut Vec<Change>,
    ) -> Self {
        Self {
            context,
            plan: &draft.plan,
            options: &draft.options,
            bodies: &draft.bodies,
            shown_kept: draft.shown.as_ref(),
            instance,
            catalog: draft.catalog.clone(),
            report,
            events: Vec::new(),
            created_early: HashSet::new(),
            unready: BTreeMap::new(),
            hooks: Vec::new(),
            removed: RemovalProgress::before(&draft.plan.removal),
            pruned_first: HashSet::new(),
            keeps_record: true,
            ran_every_stage: false,
        }
    }

    pub fn tell(&mut self, event: Event) {
        self.context.tell(Notice::Change(&event.change));
        self.events.push(event);
    }

    /// Folds what has happened into the record, and adds it to the report by name.
    pub fn flush_events(&mut self) {
        self.events
            .sort_by(|a, b| a.change.object.cmp(&b.change.object));
        for event in self.events.drain(..) {
            self.instance.fold(&event);
            self.report.push(event.change);
        }
    }
}

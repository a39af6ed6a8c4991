//! Carrying a goal out: labels from owners down, again until they stay, and templates last.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::{
    Action, Change, Mode, Modes, Progress, Report, Site,
    census::{Census, Node},
    focus::Focus,
    steps::{self, Goal, Past, Planner, Step},
    traits::selects_pods,
    write,
};
use crate::{
    cluster::{Gaps, MAX_IN_FLIGHT},
    model::{Failure, GroupKind, InstanceId, ObjectRef, Reason, lifetimes::OWNER_LIFETIME},
    tag::TemplateId,
};

const MOST_SWEEPS: usize = 6;
/// For a create that the webhook has answered to be stored.
const IN_TRANSIT: Duration = Duration::from_millis(500);

/// At most 200 writes a second.
const REPAIR_PAUSE: Duration = Duration::from_millis(5);

struct Run<'a> {
    site: &'a Site<'a>,
    mode: Mode,
    /// The least time from one write to the next.
    pause: Duration,
    past: Past,
    changes: BTreeMap<ObjectRef, Change>,
    failures: Vec<Failure>,
}

pub async fn run(site: &Site<'_>, namespace: Option<&str>, goal: &Goal, mode: Mode) -> Report {
    let mut run = Run::new(site, mode);
    let mut sweeps = 0;
    loop {
        let mut gaps = Gaps::of(site.catalog);
        let mut census = Census::take(site, namespace, &mut gaps).await;
        if let Goal::Audit(modes) | Goal::Repair(modes, _) = goal {
            census.read_releases(site, namespace, modes).await;
        }
        let Some(steps) = run.plan(&census, goal, &gaps) else {
            return run.report(&census, gaps);
        };
        let changed_an_owner = run.label(&census, &steps).await;
        sweeps += 1;
        if mode.dry_run || !changed_an_owner {
            run.name_holds(&census, &steps);
            if matches!(goal, Goal::Transfer(_)) {
                run.templates(&census, &steps).await;
            }
            let is_wanted = |kind: &GroupKind| match (goal, site.catalog.preferred(kind)) {
                (Goal::Transfer(transfer), Ok(resource)) => transfer.kinds.admits(resource),
                _ => true,
            };
            run.failures.extend(gaps.failure_among(is_wanted));
            if matches!(goal, Goal::Transfer(_)) {
                run.failures.extend(run.obstacle(&census, &steps));
            }
            return run.report(&census, gaps);
        }
        if sweeps == MOST_SWEEPS {
            let message = "objects keep appearing with the wrong ID: run the command again";
            run.failures.push(Failure::new(Reason::Conflict, message));
            return run.report(&census, gaps);
        }
        // Until then the webhook may give a new child the ID that its owner had.
        if site.has_webhook {
            (site.progress)(Progress::Settling);
            tokio::time::sleep(OWNER_LIFETIME + IN_TRANSIT).await;
        }
    }
}

/// One sweep of a repair, at a gentle pace. The caller's watches show what it leaves to do.
pub async fn once(site: &Site<'_>, namespace: Option<&str>, modes: Modes, focus: &Focus) -> Report {
    let mut run = Run {
        pause: REPAIR_PAUSE,
        ..Run::new(site, Mode::default())
    };
    let mut gaps = Gaps::default();
    let mut census = Census::take_focused(site, namespace, focus, &mut gaps).await;
    if census.needs_releases(site.settings) {
        census.read_releases(site, namespace, &modes).await;
    }
    let goal = Goal::Repair(modes, focus.former_ids.clone());
    if let Some(steps) = run.plan(&census, &goal, &gaps) {
        run.label(&census, &steps).await;
        run.name_holds(&census, &steps);
        run.failures.extend(gaps.failure());
    }
    run.report(&census, gaps)
}

impl<'a> Run<'a> {
    fn new(site: &'a Site<'a>, mode: Mode) -> Self {
        Self {
            site,
            mode,
            pause: Duration::ZERO,
            past: Past::default(),
            changes: BTreeMap::new(),
            failures: Vec::new(),
        }
    }

    /// `None` if a list failed that may hold a selector which a change would break.
    fn plan(&mut self, census: &Census, goal: &Goal, gaps: &Gaps) -> Option<Vec<Step>> {
        if let Some(failure) = gaps.failure_among(selects_pods) {
            self.failures.insert(0, failure);
            return None;
        }
        let planner = Planner {
            goal,
            restart: self.mode.restart,
            past: &self.past,
            settings: self.site.settings,
        };
        Some(steps::plan(census, &planner))
    }

    /// Returns whether any of the objects written has descendants, or may get some.
    async fn label(&mut self, census: &Census, steps: &[Step]) -> bool {
        let (site, dry_run) = (self.site, self.mode.dry_run);
        let node = |step: &Step| &census.nodes[step.place.index];
        let is_due = |step: &&Step| step.has_a_write(node(step), site.settings);
        let mut due: Vec<_> = steps.iter().filter(is_due).collect();
        due.sort_by_key(|step| step.place.depth);
        let has_children = census.have_children();
        let pause = self.pause;
        let mut is_stuck = vec![false; census.nodes.len()];
        let (mut done, mut changed_an_owner) = (0, false);
        for level in due.chunk_by(|a, b| a.place.depth == b.place.depth) {
            for Step { place, .. } in level {
                is_stuck[place.index] = place.parent.is_some_and(|parent| is_stuck[parent]);
            }
            let level = level.iter().filter(|step| !is_stuck[step.place.index]);
            let mut next_turn = Instant::now();
            let mut writes = stream::iter(level.collect::<Vec<_>>())
                .map(|&step| {
                    next_turn = next_turn.max(Instant::now()) + pause;
                    (step, next_turn)
                })
                .map(|(step, turn)| async move {
                    if !pause.is_zero() {
                        tokio::time::sleep_until(turn).await;
                    }
                    let write = write::step(site, node(step), step);
                    (step, if dry_run { Ok(true) } else { write.await })
                })
                .buffer_unordered(MAX_IN_FLIGHT);
            while let Some((step, written)) = writes.next().await {
                let (index, node) = (step.place.index, node(step));
                match written {
                    Ok(false) => {}
                    Ok(true) if step.hold.is_some() => changed_an_owner = true,
                    Ok(true) => {
                        let action = match (node.id(site.settings), &step.to) {
                            (_, None) => Action::Released,
                            (None, _) => Action::Tagged,
                            (Some(_), Some(_)) => Action::Moved,
                        };
                        self.change(node, step).action = action;
                        self.past.changed.insert(node.item.metadata.uid.clone());
                        changed_an_owner |= has_children[index] || node.item.detail.is_some();
                    }
                    Err(failure) => {
                        is_stuck[index] = true;
                        // So that the next plan knows, and names what it holds back.
                        changed_an_owner |= has_children[index];
                        self.fail(node, step, failure);
                    }
                }
                done += 1;
                (site.progress)(Progress::Written(done, due.len()));
            }
        }
        changed_an_owner
    }

    fn name_holds(&mut self, census: &Census, steps: &[Step]) {
        for step in steps {
            let node = &census.nodes[step.place.index];
            if let Some(hold) = &step.hold
                && self.differs(node, step)
                && !self.past.failed.contains(&node.item.metadata.uid)
            {
                let change = self.change(node, step);
                change.action = Action::Skipped;
                change.message = hold.to_string();
            }
        }
    }

    /// The first object that a transfer should have changed and could not.
    fn obstacle(&self, census: &Census, steps: &[Step]) -> Option<Failure> {
        steps.iter().find_map(|step| {
            let node = &census.nodes[step.place.index];
            let hold = step.hold.as_ref().filter(|hold| hold.is_an_obstacle())?;
            let message = format!("{} was skipped: {hold}", node.item.reference());
            (self.differs(node, step)).then(|| Failure::new(Reason::Conflict, message))
        })
    }

    /// Rewrites templates under `--restart`, and names those that are left with another ID.
    async fn templates(&mut self, census: &Census, steps: &[Step]) {
        let (site, Mode { dry_run, restart }) = (self.site, self.mode);
        let mut due = Vec::new();
        for step in steps {
            let node = &census.nodes[step.place.index];
            let is_left = step.hold.is_some() && self.differs(node, step);
            if is_left || node.is_owned() || self.past.failed.contains(&node.item.metadata.uid) {
                continue;
            }
            let to = step.to.as_ref().map(InstanceId::as_str);
            let wrong = node.templates().filter(|own| own.id.as_deref() != to);
            let may_write = |own: &&TemplateId| own.rewritable && step.hold.is_none();
            if restart && wrong.clone().any(|own| may_write(&own)) {
                due.push((node, step));
            }
            let mut staying = wrong.filter(|own| !(restart && may_write(own)));
            if let Some((old, own)) = staying.find_map(|own| Some((own.id.as_ref()?, own))) {
                let change = self.change(node, step);
                change.template_id = Some(old.clone());
                change.message = match &step.hold {
                    Some(hold) => format!("its pod template still holds {old}: {hold}"),
                    None if own.rewritable => format!("its pod template still holds {old}"),
                    None => format!("its pod template holds {old}, and cannot be changed"),
                };
            }
        }
        let mut writes = stream::iter(due)
            .map(|(node, step)| async move {
                let write = write::templates(site, node, step.to.as_ref());
                (node, step, if dry_run { Ok(true) } else { write.await })
            })
            .buffer_unordered(MAX_IN_FLIGHT);
        while let Some((node, step, written)) = writes.next().await {
            match written {
                Ok(false) => {}
                Ok(true) => self.change(node, step).restarted = true,
                Err(failure) => self.fail(node, step, failure),
            }
        }
    }

    fn differs(&self, node: &Node, step: &Step) -> bool {
        !node.is_settled_at(step.to.as_ref(), self.site.settings)
    }

    fn change(&mut self, node: &Node, step: &Step) -> &mut Change {
        let object = node.item.reference();
        self.changes.entry(object.clone()).or_insert(Change {
            object,
            uid: node.item.uid().to_owned(),
            depth: step.place.depth,
            action: Action::Unchanged,
            from: node.id(self.site.settings).map(str::to_owned),
            to: step.to.clone(),
            source: step.source,
            restarted: false,
            template_id: None,
            message: String::new(),
        })
    }

    fn fail(&mut self, node: &Node, step: &Step, failure: Failure) {
        let change = self.change(node, step);
        change.action = Action::Failed;
        change.message = failure.message.clone();
        self.past.failed.insert(node.item.metadata.uid.clone());
        self.failures.push(failure.about(node.item.reference()));
    }

    /// In the order of the last census, and then what has gone since it was changed.
    fn report(mut self, census: &Census, gaps: Gaps) -> Report {
        let objects = census.places.iter();
        let objects = objects.map(|place| census.nodes[place.index].item.reference());
        let mut changes: Vec<_> = objects
            .filter_map(|object| self.changes.remove(&object))
            .collect();
        changes.extend(self.changes.into_values());
        let more = self.failures.len().saturating_sub(1);
        let mut failure = self.failures.into_iter().next();
        if let Some(failure) = failure.as_mut().filter(|_| more > 0) {
            failure.message += &format!(" (and {more} more failed)");
        }
        let nodes = census.nodes.iter().zip(census.have_children());
        let owners = nodes.filter(|(node, has_children)| {
            (*has_children || node.id(self.site.settings).is_some()) && node.kind().is_custom()
        });
        let kinds: BTreeSet<_> = owners.map(|(node, _)| &node.item.resource).collect();
        Report {
            owner_kinds: kinds.into_iter().cloned().collect(),
            warnings: Vec::new(),
            changes,
            gaps,
            failure,
        }
    }
}

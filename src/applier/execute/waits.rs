//! The waits between stages: for objects to be ready, and for new kinds to be served.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::{Instant, sleep},
};

use crate::{
    applier::{
        context::{Context, Notice},
        execute::executor::Executor,
    },
    model::{Catalog, Failure, Kind, ObjectRef, Reason, Unresolved},
    plan::{
        event::Action,
        remove::{
            blockers::{self, Need},
            deletion::Deletion,
        },
    },
    wait,
};

const DISCOVERY_PAUSE: Duration = Duration::from_millis(100);
/// After this many looks, the user is told what the run waits for.
const QUIET_LOOKS: u32 = 10;

impl Executor<'_> {
    /// Waits for these of the steps written so far, or for all.
    pub async fn until_ready(&mut self, steps: Option<&[usize]>) -> Result<(), Failure> {
        let is_plain_job =
            |target: &wait::Target| target.resource.kind.is(Kind::Job) && !target.to_completion;
        let is_awaited = |at: &usize, target: &mut wait::Target| match steps {
            Some(steps) => steps.contains(at),
            None => self.options.waits_for_jobs || !is_plain_job(target),
        };
        let awaited: BTreeMap<_, _> = self.unready.extract_if(.., is_awaited).collect();
        if awaited.is_empty() || self.context.is_preview() {
            return Ok(());
        }
        for target in awaited.values() {
            self.instance.fold_wait(&target.object, false);
        }
        let outcome = loop {
            let (troubles, seen) = mpsc::unbounded_channel();
            let blockers = tokio::select! {
                outcome = until_ready(self.context, awaited.values().cloned().collect(), troubles) => break outcome,
                blockers = self.blockers(&awaited, seen) => blockers,
            };
            self.pruned_first.extend(&blockers);
            self.remove(&blockers).await?;
            self.flush_events();
        };
        let Err(mut not_ready) = outcome else {
            return Ok(());
        };
        let is_late = |target: &wait::Target| {
            not_ready
                .objects
                .iter()
                .any(|(object, _)| *object == target.object)
        };
        if steps.is_none()
            && not_ready.failure.reason == Reason::Timeout
            && awaited
                .values()
                .any(|target| is_plain_job(target) && is_late(target))
        {
            not_ready.failure.message +=
                "\nwith --wait-for-jobs=false, a run does not wait for a Job that is no hook";
        }
        for (object, _) in &not_ready.objects {
            (self.instance).fold_wait(object, !not_ready.only_slow.contains(object));
        }
        // They were written, and so reported, but never ready.
        let mut causes: HashMap<_, _> = not_ready.objects.into_iter().collect();
        for change in self.report.iter_mut().rev() {
            if let Some(cause) = causes.remove(&change.object) {
                change.message = format!("{}, but not ready: {cause}", change.action.as_str());
                change.action = Action::Failed;
                self.context.tell(Notice::Change(change));
            }
        }
        Err(not_ready.failure)
    }

    /// Ends only once a trouble shows that workloads which the plan prunes hold what an awaited one needs.
    async fn blockers(
        &self,
        awaited: &BTreeMap<usize, wait::Target>,
        mut troubles: UnboundedReceiver<(ObjectRef, Need)>,
    ) -> Vec<usize> {
        while let Some((object, need)) = troubles.recv().await {
            let mut steps = awaited.keys().map(|&at| &self.plan.steps[at]);
            let Some(step) = steps.find(|step| *step.object() == object && step.hook.is_none())
            else {
                continue;
            };
            let (mut positions, mut dropped) = (Vec::new(), Vec::new());
            for (at, Deletion { live, .. }) in self.plan.removal.deletions.iter().enumerate() {
                let old = &live.metadata;
                if blockers::keeps_pods_running(live.kind())
                    && !self.pruned_first.contains(&at)
                    && let Ok(Some(body)) = self
                        .context
                        .cluster
                        .get(&live.resource, &old.namespace, &old.name)
                        .await
                {
                    positions.push(at);
                    dropped.push(body);
                }
            }
            let found = blockers::find(&dropped, &step.wanted.manifest.open(), &need);
            let found: Vec<_> = found.into_iter().map(|at| positions[at]).collect();
            for &at in &found {
                let old = self.plan.removal.deletions[at].live.reference();
                self.context.warn(format!(
                    "{old} holds {need} that {object} needs, so it is pruned first"
                ));
            }
            if !found.is_empty() {
                return found;
            }
        }
        std::future::pending().await
    }
}

/// Tells the user how the wait goes, and `needs` what each object is seen to lack.
async fn until_ready(
    context: &Context<'_>,
    targets: Vec<wait::Target>,
    needs: UnboundedSender<(ObjectRef, Need)>,
) -> Result<(), wait::NotReady> {
    let (started, announced) = (Instant::now(), Mutex::new(String::new()));
    let listener = |notice: wait::Notice<'_>| match notice {
        wait::Notice::Trouble(object, trouble) => {
            context.tell(Notice::Trouble(trouble));
            if let Some((object, need)) = object.zip(blockers::need(trouble)) {
                let _ = needs.send((object.clone(), need));
            }
        }
        wait::Notice::Progress(done, total, object) => {
            let mut announced = announced.lock().unwrap_or_else(PoisonError::into_inner);
            if started.elapsed() > Duration::from_secs(1) && *announced != object {
                object.clone_into(&mut announced);
                context.tell(Notice::Waiting(object));
            }
            context.tell(Notice::Progress(
                &format!("waiting for {object}"),
                done,
                total,
            ));
        }
    };
    let options = wait::Options {
        timeout: context.timeout,
        fail_fast: context.fail_fast,
        logs: context.logs,
        listener: &listener,
    };
    wait::until_ready(&context.cluster, targets, options).await
}

/// Waits until discovery has these objects' kinds. One whose kind never comes fails by itself.
pub async fn until_served(
    context: &Context<'_>,
    catalog: &mut Catalog,
    objects: &[ObjectRef],
) -> Result<(), Failure> {
    let deadline = Instant::now() + context.timeout;
    for looks in 0.. {
        let is_lacking =
            |object: &&ObjectRef| match catalog.resolve(&object.api_version, &object.kind) {
                Ok(_) => false,
                Err(unresolved) => looks == 0 || !matches!(unresolved, Unresolved::GroupDown(_)),
            };
        let lacking = objects.iter().find(is_lacking);
        let Some(object) = lacking.filter(|_| looks == 0 || Instant::now() < deadline) else {
            break;
        };
        if looks == QUIET_LOOKS {
            context.tell(Notice::Waiting(&format!(
                "the kind {} to be served",
                object.group_kind()
            )));
        }
        sleep(DISCOVERY_PAUSE * looks.min(2)).await;
        *catalog = context.cluster.discover().await?;
    }
    Ok(())
}

//! The waits between stages: for objects to be ready, and for new kinds to be served.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use crate::{
    applier::{
        context::{Context, Notice},
        execute::executor::Executor,
    },
    model::{Catalog, Failure, ObjectRef, Unresolved},
    plan::event::Action,
    wait,
};

const DISCOVERY_PAUSE: Duration = Duration::from_millis(100);
/// After this many looks, the user is told what the run waits for.
const QUIET_LOOKS: u32 = 10;

impl Executor<'_> {
    /// Waits for these of the steps written so far, or for all.
    pub async fn until_ready(&mut self, steps: Option<&[usize]>) -> Result<(), Failure> {
        let (context, started) = (self.context, Instant::now());
        let is_awaited =
            |at: &usize, _: &mut wait::Target| steps.is_none_or(|steps| steps.contains(at));
        let targets: Vec<_> = self
            .unready
            .extract_if(.., is_awaited)
            .map(|(_, target)| target)
            .collect();
        if targets.is_empty() || context.is_preview() {
            return Ok(());
        }
        let announced = Mutex::new(String::new());
        let listener = |notice: wait::Notice<'_>| match notice {
            wait::Notice::Trouble(trouble) => context.tell(Notice::Trouble(trouble)),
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
        for target in &targets {
            self.instance.fold_wait(&target.object, true);
        }
        let Err(not_ready) = wait::until_ready(&context.cluster, targets, options).await else {
            return Ok(());
        };
        for (object, _) in &not_ready.objects {
            self.instance.fold_wait(object, false);
        }
        // They were written, and so reported, but never ready.
        let mut causes: HashMap<_, _> = not_ready.objects.into_iter().collect();
        for change in self.report.iter_mut().rev() {
            if let Some(cause) = causes.remove(&change.object) {
                change.message = format!("{}, but not ready: {cause}", change.action.as_str());
                change.action = Action::Failed;
                context.tell(Notice::Change(change));
            }
        }
        Err(not_ready.failure)
    }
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

//! Writing one object. A create cannot overwrite and an update cannot create, so an object that
//! changes hands after the snapshot is judged again rather than taken.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Semaphore;

use crate::{
    applier::{
        context::{Context, Mode, Notice},
        gone, read, remove,
    },
    cluster::{Catalog, Refusal, Unresolved},
    model::{Failure, Live, Metadata, Reason, Resource, Stub},
    plan::{
        Plan,
        bundle::Served,
        event::{Action, Effect, Event},
        options::Options,
        record::instance::Instance,
        redact::diff::Difference,
        remove::{
            deletion::{DeleteReason, Deletion},
            kept::Kept,
        },
        update::drift,
        write::{
            intent,
            step::{Current, Intent, Step},
        },
    },
};

/// How often an object may change hands under one write.
const RACES: usize = 8;
const MADE_AGAIN: (Action, &str) = (Action::Configured, "made again");
/// A write holds several open copies of its object, so the densest are written a few at a time.
const MOST_OPEN_VALUES: u32 = 400_000;
static OPEN_VALUES: Semaphore = Semaphore::const_new(MOST_OPEN_VALUES as usize);

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub context: &'a Context<'a>,
    pub plan: &'a Plan,
    pub options: &'a Options,
    pub instance: &'a Instance,
    pub catalog: &'a Catalog,
}

/// What a write did. A dry run stores nothing.
pub struct Written {
    pub action: Action,
    pub stored: Option<Metadata>,
}

impl<'a> Writer<'a> {
    pub fn new(
        context: &'a Context<'a>,
        plan: &'a Plan,
        options: &'a Options,
        instance: &'a Instance,
        catalog: &'a Catalog,
    ) -> Self {
        Self {
            context,
            plan,
            options,
            instance,
            catalog,
        }
    }

    pub async fn write(self, step: &Step) -> Event {
        let values = u32::try_from(step.wanted.manifest.values()).unwrap_or(u32::MAX);
        let _room = OPEN_VALUES.acquire_many(values.min(MOST_OPEN_VALUES)).await;
        let outcome = self.try_write(step).await;
        let mut event = outcome.unwrap_or_else(|failure| Event::failed(step.object(), failure));
        event.change.hook = step.hook.as_ref().map(|run| run.event);
        event
    }

    async fn try_write(self, step: &Step) -> Result<Event, Failure> {
        if let Intent::Fail(failure) = &step.intent {
            return Err(failure.clone());
        }
        let Some(resource) = &self.resource(step)? else {
            let Written { action, .. } = self.shown(step, None, self.outgoing(step, None));
            return Ok(Event::new(step.object(), action, "", Effect::None));
        };
        // What the report says whatever follows: a create whose reply was lost finds its own object.
        let mut settled = None;
        let mut intent = step.intent.clone();
        if self.context.writes() && (step.hook.is_some() || step.follows_its_twin) {
            settled = match intent {
                Intent::Unchanged(_) => Some((Action::Unchanged, "")),
                Intent::Create if step.hook.is_none() => Some((Action::Created, "")),
                _ => None,
            };
            intent = Intent::Undecided;
        }
        for _ in 0..RACES {
            if matches!(intent, Intent::Update(_)) {
                self.recheck_crd(step).await?;
            }
            let written = match &intent {
                Intent::Undecided => {
                    intent = match self.decide(step, resource).await? {
                        Intent::RecreateHook(current) if settled.is_some() => {
                            Intent::Update(current)
                        }
                        intent => intent,
                    };
                    continue;
                }
                Intent::CreateAfterDeletion(_) | Intent::RecreateHook(_)
                    if !self.context.writes() =>
                {
                    let live =
                        read::get::<Value>(&self.context.cluster, resource, step.object()).await?;
                    let live = live
                        .and_then(|live| live.detail)
                        .filter(|_| matches!(intent, Intent::RecreateHook(_)));
                    settled = settled.or(live.is_some().then_some(MADE_AGAIN));
                    Ok(self.shown(step, live, self.outgoing(step, None)))
                }
                Intent::CreateAfterDeletion(uid) | Intent::RecreateHook(Current { uid, .. }) => {
                    let is_made_again = matches!(intent, Intent::RecreateHook(_));
                    let gone = self
                        .wait_for_deletion(step, resource, uid, is_made_again)
                        .await?;
                    settled = settled.or((gone.is_ok() && is_made_again).then_some(MADE_AGAIN));
                    intent = match (gone, intent) {
                        (Ok(()), _) => Intent::Create,
                        (
                            Err(why @ (Kept::OwnsClaim(_) | Kept::ClaimsUnknown(_))),
                            Intent::RecreateHook(current),
                        ) => {
                            let hook = step.object();
                            self.context.warn(format!(
                                "the hook {hook} is kept, and applied in place: {why}"
                            ));
                            Intent::Update(current)
                        }
                        _ => Intent::Undecided,
                    };
                    continue;
                }
                Intent::Create => {
                    settled = settled.or(Some((Action::Created, "")));
                    self.create(step, resource).await
                }
                Intent::Update(current) => match self.update(step, resource, current).await {
                    Err(error) if error.refusal == Refusal::Immutable => {
                        settled = Some(MADE_AGAIN);
                        Ok(self.recreate(step, resource, current, error).await?)
                    }
                    updated => updated,
                },
                passive => {
                    if let Intent::Unchanged(current) = passive {
                        current
                            .edits
                            .iter()
                            .for_each(|edit| self.context.warn(edit));
                    }
                    let event = passive.outcome(step, self.instance, self.options);
                    let mut event = event.unwrap_or_else(|| Event::skipped(step.object(), ""));
                    if let (Some((action, _)), Intent::Skip(_) | Intent::Unchanged(_)) =
                        (settled, passive)
                    {
                        (event.change.action, event.change.message) = (action, String::new());
                    }
                    return Ok(event);
                }
            };
            match written {
                Ok(written) => return Ok(self.event(step, resource, written, settled)),
                Err(error) if error.refusal == Refusal::Stale => intent = Intent::Undecided,
                Err(error) => return Err(error.into()),
            }
        }
        Err(Failure::new(
            Reason::Conflict,
            "someone else keeps changing or replacing it: try again",
        ))
    }

    fn event(
        self,
        step: &Step,
        resource: &Resource,
        written: Written,
        settled: Option<(Action, &str)>,
    ) -> Event {
        // The scope of a kind that was unknown at the start was only a guess.
        let object = resource.object(&step.object().namespace, &step.object().name);
        let effect = written.stored.map_or(Effect::None, |metadata| {
            let seen = drift::fingerprint(&metadata, &self.instance.manager());
            let mut entry = step.entry(&metadata.uid, seen, self.instance, self.options);
            entry.object = object.clone();
            Effect::Stored(entry.into())
        });
        let (action, message) = settled.unwrap_or((written.action, ""));
        Event::new(&object, action, message, effect)
    }

    /// `None` in a preview, for a kind that only the real run will bring.
    fn resource(self, step: &Step) -> Result<Option<Arc<Resource>>, Failure> {
        let object = step.object();
        let resolved = match self.context.writes() {
            true => self.catalog.resolve(&object.api_version, &object.kind),
            false => self.catalog.nearest(object),
        };
        match resolved {
            Ok(resource) => Ok(Some(resource.clone())),
            Err(down @ Unresolved::GroupDown(_)) if step.wanted.served != Served::Soon => {
                Err(Failure::new(Reason::Unavailable, down.to_string()))
            }
            Err(_) if !self.context.writes() => Ok(None),
            Err(unresolved) => Err(Failure::new(
                Reason::NotFound,
                format!("{unresolved}, and nothing before it installed it in time"),
            )),
        }
    }

    async fn decide(self, step: &Step, resource: &Arc<Resource>) -> Result<Intent, Failure> {
        let cluster = &self.context.cluster;
        let live = read::get::<Stub>(cluster, resource, step.object()).await?;
        let disowned = read::disowned(cluster, &self.instance.record, &Vec::from_iter(&live)).await;
        intent::decide(
            step,
            live.as_ref(),
            !disowned.is_empty(),
            self.instance,
            self.options,
        )
    }

    /// Waits for the object with this UID to go, and deletes it first if it is a hook's. The inner
    /// error is the guard that keeps it.
    async fn wait_for_deletion(
        self,
        step: &Step,
        resource: &Arc<Resource>,
        uid: &str,
        deletes: bool,
    ) -> Result<Result<(), Kept>, Failure> {
        let live = read::get::<Stub>(&self.context.cluster, resource, step.object()).await?;
        let Some(live): Option<Live> = live.filter(|live| live.uid() == uid) else {
            return Ok(Ok(()));
        };
        let is_gone = match deletes {
            true => {
                remove::delete_and_wait(
                    self.context,
                    &Deletion::new(&live, DeleteReason::Replaced),
                    &self.instance.record,
                    self.options,
                )
                .await
            }
            false => gone::until_one_is_gone(self.context, &live).await.map(Ok),
        };
        is_gone.map_err(|failure| failure.about("the old one is being deleted"))
    }

    /// In a preview: compares the two versions, and tells of the difference.
    pub fn shown(self, step: &Step, before: Option<Value>, after: Value) -> Written {
        let exists = before.is_some();
        let difference = Difference::new(before, Some(after));
        if self.context.mode == Mode::Diff && !difference.is_empty() {
            self.context
                .tell(Notice::Difference(step.object(), &difference));
        }
        let action = match (exists, difference.is_empty()) {
            (false, _) => Action::Created,
            (true, false) => Action::Configured,
            (true, true) => Action::Unchanged,
        };
        Written {
            action,
            stored: None,
        }
    }
}

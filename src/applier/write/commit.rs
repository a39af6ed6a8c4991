//! Writing one object. A create cannot overwrite and an update cannot create, so an object that
//! changes hands after the snapshot is judged again rather than taken.

use std::sync::Arc;

use crate::{
    applier::{
        delete, gone,
        read::{crds, lookup},
        write::{
            update::Written,
            writer::{self, MADE_AGAIN, RACES, Writer},
        },
    },
    model::{Failure, Live, Reason, Refusal, Resource, Stub, Unresolved, record::Entry},
    plan::{
        bundle::Served,
        event::{Action, Effect, Event},
        remove::{
            deletion::{DeleteReason, Deletion},
            kept::Kept,
        },
        update::drift,
        write::step::{Current, Intent, Step},
    },
};

impl Writer<'_> {
    pub async fn commit(self, step: &Step) -> Event {
        writer::event_of(step, writer::with_room(step, self.try_commit(step)).await)
    }

    async fn try_commit(self, step: &Step) -> Result<Event, Failure> {
        if let Intent::Fail(failure) = &step.intent {
            return Err(failure.clone());
        }
        let resource = &self.served_resource(step)?;
        // What the report says whatever follows: a create whose reply was lost finds its own object.
        let mut reported = None;
        let mut intent = step.intent.clone();
        // An earlier hook may have made or removed the object.
        if step.hook.is_some() || step.follows_its_twin {
            reported = match intent {
                Intent::Unchanged(_) => Some((Action::Unchanged, "")),
                Intent::Create if step.hook.is_none() => Some((Action::Created, "")),
                _ => None,
            };
            intent = Intent::Undecided;
        }
        for _ in 0..RACES {
            let written = match &intent {
                Intent::Undecided => {
                    intent = match self.decide(step, resource).await? {
                        Intent::RecreateHook(current) if reported.is_some() => {
                            Intent::Update(current)
                        }
                        intent => intent,
                    };
                    continue;
                }
                Intent::CreateAfterDeletion(uid) => {
                    if let Some(live) = self.still_there(step, resource, uid).await? {
                        let gone = gone::until_one_is_gone(self.context, &live).await;
                        gone.map_err(|failure| failure.about("the old one is being deleted"))?;
                    }
                    intent = Intent::Create;
                    continue;
                }
                Intent::RecreateHook(current) => {
                    intent = self.remove_old_hook(step, resource, current).await?;
                    if intent == Intent::Create {
                        reported = reported.or(Some((Action::Configured, MADE_AGAIN)));
                    }
                    continue;
                }
                Intent::Create => {
                    reported = reported.or(Some((Action::Created, "")));
                    self.create(step, resource).await
                }
                Intent::Join(current) => self.join(step, resource, current).await,
                Intent::Update(current) => {
                    crds::recheck(self.context, step, self.plan, self.instance, self.options)
                        .await?;
                    match self.update(step, resource, current).await {
                        Err(error) if error.refusal == Refusal::Immutable => {
                            reported = Some((Action::Configured, MADE_AGAIN));
                            Ok(self.recreate(step, resource, current, error).await?)
                        }
                        updated => updated,
                    }
                }
                passive => {
                    let mut event = self.unwritten(step, passive);
                    if let (Some((action, _)), Intent::Skip(_) | Intent::Unchanged(_)) =
                        (reported, passive)
                    {
                        event.change.action = action;
                        event.change.message.clear();
                    }
                    return Ok(event);
                }
            };
            match written {
                Ok(written) => return Ok(self.stored_event(step, resource, written, reported)),
                Err(error) if error.refusal == Refusal::Stale => intent = Intent::Undecided,
                Err(error) => return Err(error.into()),
            }
        }
        Err(writer::keeps_changing())
    }

    fn stored_event(
        self,
        step: &Step,
        resource: &Resource,
        written: Written,
        reported: Option<(Action, &str)>,
    ) -> Event {
        // The scope of a kind that was unknown at the start was only a guess.
        let object = resource.object(&step.object().namespace, &step.object().name);
        let seen = drift::fingerprint(&written.stored, &self.instance.manager());
        let entry = Entry {
            object: object.clone(),
            stamped: written.is_stamped,
            rewritten: written.is_rewritten,
            ..step.entry(&written.stored.uid, seen, self.instance, self.options)
        };
        let (action, message) = reported.unwrap_or((written.action, ""));
        Event::new(&object, action, message, Effect::Stored(entry.into()))
    }

    fn served_resource(self, step: &Step) -> Result<Arc<Resource>, Failure> {
        match self
            .catalog
            .resolve(&step.object().api_version, &step.object().kind)
        {
            Ok(resource) => Ok(resource.clone()),
            Err(down @ Unresolved::GroupDown(_)) if step.wanted.served != Served::Soon => {
                Err(Failure::new(Reason::Unavailable, down.to_string()))
            }
            Err(unresolved) => Err(Failure::new(
                Reason::NotFound,
                format!("{unresolved}, and nothing before it installed it in time"),
            )),
        }
    }

    async fn still_there(
        self,
        step: &Step,
        resource: &Arc<Resource>,
        uid: &str,
    ) -> Result<Option<Live>, Failure> {
        let live = lookup::get::<Stub>(&self.context.cluster, resource, step.object()).await?;
        Ok(live.filter(|live| live.uid() == uid))
    }

    /// Deletes what an earlier run of the hook left, and returns what to do next.
    async fn remove_old_hook(
        self,
        step: &Step,
        resource: &Arc<Resource>,
        current: &Current,
    ) -> Result<Intent, Failure> {
        let Some(live) = self.still_there(step, resource, &current.uid).await? else {
            return Ok(Intent::Create);
        };
        let deletion = Deletion::new(&live, DeleteReason::Replaced);
        let deleted =
            delete::delete_and_wait(self.context, &deletion, &self.instance.record, self.options)
                .await;
        Ok(
            match deleted.map_err(|failure| failure.about("the old one is being deleted"))? {
                Ok(()) => Intent::Create,
                Err(why @ (Kept::OwnsClaim(_) | Kept::ClaimsUnknown(_))) => {
                    self.context.warn(format!(
                        "the hook {} is kept, and applied in place: {why}",
                        step.object()
                    ));
                    Intent::Update(current.clone())
                }
                Err(_) => Intent::Undecided,
            },
        )
    }
}

//! Trying a write with dry runs: for `diff`, `--dry-run`, and an upgrade's trial.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    applier::{
        read::lookup,
        write::{
            update::Sent,
            writer::{self, MADE_AGAIN, RACES, Writer},
        },
    },
    model::{
        Failure, Metadata, ObjectExt, Packed, Reason, Refusal, Resource, Unresolved,
        names::MOVE_MANAGER,
    },
    plan::{
        bundle::Served,
        event::{Action, Effect, Event},
        redact::diff::Difference,
        update::{local, method::Method},
        write::{
            manifest, ownership,
            step::{Current, Fields, Intent, Step},
        },
    },
    tag,
};

const COMPARED_LOCALLY: &str = "you may not write all of these objects, so some were compared locally: the API server has not validated them, and its defaults and admission are not shown";

/// What a write would do.
struct Tried {
    before: Option<Value>,
    after: Value,
    is_made_again: bool,
    /// The cheaper way to write it, if the dry runs showed that one will do.
    method: Option<Method>,
}

impl Tried {
    fn of(before: Option<Value>, after: Value) -> Self {
        Self {
            before,
            after,
            is_made_again: false,
            method: None,
        }
    }
}

impl Writer<'_> {
    /// Reports what [`Self::commit`] would do, and in a diff tells the difference.
    pub async fn preview(self, step: &Step) -> Event {
        let previewed = async {
            Ok(match self.try_step(step, true).await? {
                Ok(tried) => self.shown(step, tried),
                Err(passive) => self.unwritten(step, &passive),
            })
        };
        writer::event_of(step, writer::with_room(step, previewed).await)
    }

    /// For the trial. Returns the cheaper way to write the object, if the dry runs showed one.
    pub async fn try_first(self, step: &Step) -> Result<Option<Method>, Failure> {
        let tried = writer::with_room(step, self.try_step(step, false)).await?;
        Ok(tried.ok().and_then(|tried| tried.method))
    }

    /// The inner error is the intent of an object that is not written.
    async fn try_step(
        self,
        step: &Step,
        needs_before: bool,
    ) -> Result<Result<Tried, Intent>, Failure> {
        let resource = match self.catalog.nearest(step.object()) {
            _ if matches!(step.intent, Intent::Fail(_)) => return Ok(Err(step.intent.clone())),
            Ok(resource) => resource,
            Err(down @ Unresolved::GroupDown(_)) if step.wanted.served != Served::Soon => {
                return Err(Failure::new(Reason::Unavailable, down.to_string()));
            }
            // Only the real run brings the kind.
            Err(_) => {
                return Ok(Ok(Tried::of(
                    None,
                    self.outgoing(step, &self.catalog.describe(step.object()), None),
                )));
            }
        };
        let mut intent = step.intent.clone();
        let mut body = self.bodies.get(&step.object().key()).map(Packed::open);
        for _ in 0..RACES {
            let tried = match &intent {
                Intent::Undecided => {
                    intent = self.decide(step, resource).await?;
                    continue;
                }
                Intent::CreateAfterDeletion(_) => {
                    Ok(Tried::of(None, self.outgoing(step, resource, None)))
                }
                Intent::Create => self.try_create(step, resource).await,
                Intent::RecreateHook(_) => self.try_hook(step, resource).await,
                Intent::Update(current) => {
                    self.try_update(step, resource, current, body.take(), needs_before)
                        .await
                }
                _ => return Ok(Err(intent)),
            };
            match tried {
                Err(failure) if failure.refusal == Refusal::Stale => intent = Intent::Undecided,
                tried => return tried.map(Ok),
            }
        }
        Err(writer::keeps_changing())
    }

    /// The result of dry runs. `None` for an object that cannot be tried, since its namespace, its schema
    /// or a dependency comes only with the bundle, or since a diff's user may only read.
    async fn unless_untriable<T>(
        self,
        step: &Step,
        dry_runs: impl Future<Output = Result<T, Failure>>,
    ) -> Result<Option<T>, Failure> {
        if step.wanted.served != Served::Yes
            || self.plan.new_namespaces.contains(&step.object().namespace)
        {
            return Ok(None);
        }
        match dry_runs.await {
            Err(failure) if self.plan.is_early(&failure.refusal, step.object()) => Ok(None),
            Err(failure) if failure.refusal == Refusal::NoRight && self.options.is_diff => {
                self.context.warn(COMPARED_LOCALLY);
                Ok(None)
            }
            tried => tried.map(Some),
        }
    }

    async fn try_create(self, step: &Step, resource: &Resource) -> Result<Tried, Failure> {
        let (mut object, manager) = (self.outgoing(step, resource, None), self.instance.manager());
        let sender = self
            .sender(step, resource, &manager)
            .without_waiting()
            .dry();
        let created = async { Ok(sender.create(&mut object).await?) };
        let created = self.unless_untriable(step, created).await?;
        Ok(Tried::of(None, created.unwrap_or(object)))
    }

    async fn try_hook(self, step: &Step, resource: &Arc<Resource>) -> Result<Tried, Failure> {
        let live = lookup::get::<Value>(&self.context.cluster, resource, step.object()).await?;
        let Some(old) = live.and_then(|live| live.detail) else {
            return self.try_create(step, resource).await;
        };
        self.unless_untriable(step, self.check_create(step, resource, &old))
            .await?;
        Ok(Tried {
            is_made_again: true,
            ..Tried::of(Some(old), self.outgoing(step, resource, None))
        })
    }

    async fn try_update(
        self,
        step: &Step,
        resource: &Arc<Resource>,
        current: &Current,
        mut before: Option<Value>,
        needs_before: bool,
    ) -> Result<Tried, Failure> {
        let own = self.instance.manager();
        // A real run moves the object to the instance first.
        let manager = if current.moves { MOVE_MANAGER } else { &own };
        let sender = self.sender(step, resource, manager).without_waiting().dry();
        if before.is_none() && (needs_before || current.method != Method::Apply) {
            before = Some(sender.get().await?);
        }
        let mut object = self.update_manifest(step, resource, current, before.as_ref());
        // A real run gives up the field, which leaves its value.
        if let Some(count) = before
            .as_ref()
            .and_then(|live| step.wanted.replicas_to_keep(live))
        {
            object.put(&["spec", "replicas"], count);
        }
        let dry_runs = async {
            let (after, method) = match sender
                .apply_or_converge(current, &object, before.as_ref())
                .await
            {
                Ok(Sent::Applied(after)) => (after, None),
                Ok(Sent::Converged(converged)) => {
                    let is_enough =
                        converged.is_plain_apply(&object) && current.fields == Fields::Ours;
                    (converged.result, is_enough.then_some(Method::ReadAndApply))
                }
                Err(error) if error.refusal == Refusal::Immutable => {
                    self.check_recreate(step, resource, current, error).await?;
                    return Ok(Tried {
                        is_made_again: true,
                        ..Tried::of(None, self.outgoing(step, resource, None))
                    });
                }
                Err(error) => return Err(error.into()),
            };
            Ok(Tried {
                method,
                ..Tried::of(None, after)
            })
        };
        let tried = self.unless_untriable(step, dry_runs).await?;
        let Some(live) = &before else {
            return Ok(tried.unwrap_or_else(|| Tried::of(None, object)));
        };
        let mut tried = tried.unwrap_or_else(|| {
            let entries = step.managed_fields(current, live, live, &own);
            let rules = step.rules(current, live, &own, self.options);
            let mut earlier = step.earlier_manifest();
            if let Some(earlier) = &mut earlier {
                // As it was sent: the ID may be inside a list that is compared whole.
                tag::stamp(
                    earlier,
                    &self.context.id,
                    &self.instance.settings,
                    Some(live),
                );
                manifest::drop_nulls(earlier);
            }
            Tried::of(
                None,
                local::predict(&object, earlier.as_ref(), live, entries, rules),
            )
        });
        let mut fields = step.managed_fields(current, &tried.after, live, &own);
        if current.fields == Fields::Mixed {
            fields = ownership::beside_writers(&fields, &own);
        }
        tried.after.put(&["metadata", "managedFields"], fields);
        self.warn_of_edits(step, &Metadata::of(&tried.after));
        Ok(Tried { before, ..tried })
    }

    fn shown(self, step: &Step, tried: Tried) -> Event {
        let exists = tried.before.is_some();
        let difference = Difference::new(tried.before, Some(tried.after));
        let (action, message) = if tried.is_made_again {
            (Action::Configured, MADE_AGAIN)
        } else if !exists {
            (Action::Created, "")
        } else if difference.is_empty() {
            (Action::Unchanged, "")
        } else {
            (Action::Configured, "")
        };
        let mut event = Event::new(step.object(), action, message, Effect::None);
        self.context.show_difference(&mut event, &difference);
        event
    }
}

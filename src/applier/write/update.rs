//! The requests that create or update an object, and the conditions that they carry.

use serde_json::{Value, json};

use crate::{
    applier::write::{
        converge::{Converged, Upgrade},
        send::{Sender, Verb},
        writer::Writer,
    },
    cluster::{ApiError, Patch, Shape, Write},
    model::{Metadata, ObjectExt, Resource, Stub, names::MOVE_MANAGER},
    plan::{
        event::Action,
        redact::diff::Difference,
        update::{method::Method, rewritten::is_rewritten},
        write::{
            ownership,
            step::{Current, Fields, Step},
        },
    },
    tag,
};

/// What a write did.
pub struct Written {
    pub action: Action,
    pub stored: Metadata,
    /// Whether each of its pod templates got the ID.
    pub is_stamped: bool,
    pub is_rewritten: bool,
}

pub enum Sent {
    /// A plain apply was sent, with this result.
    Applied(Value),
    /// Only dry runs were sent.
    Converged(Converged),
}

impl Sender<'_> {
    /// A plain apply where the plan expects that to do, and otherwise the search for what does.
    pub async fn apply_or_converge(
        self,
        current: &Current,
        object: &Value,
        live: Option<&Value>,
    ) -> Result<Sent, ApiError> {
        if current.method != Method::Converge {
            match self.send(Verb::Apply, object).await {
                Err(error) if error.is_about_content() => {}
                applied => return applied.map(Sent::Applied),
            }
        }
        let read;
        let live = match live {
            Some(live) => live,
            None => {
                read = self.get().await?;
                &read
            }
        };
        let upgrade = Upgrade {
            sender: self,
            current,
            object,
            live,
        };
        Box::pin(upgrade.run()).await.map(Sent::Converged)
    }
}

impl Writer<'_> {
    pub async fn create(self, step: &Step, resource: &Resource) -> Result<Written, ApiError> {
        let (mut object, manager) = (self.outgoing(step, resource, None), self.instance.manager());
        let sender = self.sender(step, resource, &manager);
        let stored = sender.create(&mut object).await?;
        Ok(Written {
            action: Action::Created,
            stored: Metadata::of(&stored),
            is_rewritten: is_rewritten(&object, &stored),
            is_stamped: self.is_stamped(&object),
        })
    }

    fn is_stamped(self, object: &Value) -> bool {
        let templates = tag::template_ids(object, &self.instance.settings);
        let has_id =
            |template: &tag::TemplateId| template.id.as_deref() == Some(self.context.id.as_str());
        !templates.is_empty() && templates.iter().all(has_id)
    }

    /// The manifest as an update sends it, for the object that was judged and no other.
    pub fn update_manifest(
        self,
        step: &Step,
        resource: &Resource,
        current: &Current,
        live: Option<&Value>,
    ) -> Value {
        let mut object = self.outgoing(step, resource, live);
        object.put(&["metadata", "uid"], current.uid.as_str());
        object
    }

    /// Writes over a stored object, and makes its fields earmark's if they are not yet.
    pub async fn update(
        self,
        step: &Step,
        resource: &Resource,
        current: &Current,
    ) -> Result<Written, ApiError> {
        let manager = self.instance.manager();
        let sender = self.sender(step, resource, &manager);
        let mut before = None;
        if current.method != Method::Apply {
            before = Some(sender.get().await?);
        }
        let object = self.update_manifest(step, resource, current, before.as_ref());
        let transferred = self
            .transfer_field_ownership(step, resource, current, before.as_ref())
            .await?;
        let live = transferred.as_ref().or(before.as_ref());
        let after = match sender.apply_or_converge(current, &object, live).await? {
            Sent::Applied(after) => after,
            Sent::Converged(converged) if converged.verb == Verb::Replace => {
                sender.replace(converged.object, &converged.live).await?
            }
            Sent::Converged(converged) => sender.send(Verb::Apply, &converged.object).await?,
        };
        let mut stored = Metadata::of(&after);
        let is_same = step.is_unchanged_by_update(current, &stored, self.instance, self.options)
            || before.is_some_and(|before| Difference::is_none_between(&before, &after));
        if current.fields == Fields::Mixed {
            let fields =
                ownership::beside_writers(after.items("/metadata/managedFields"), &manager);
            let amended = self.amend::<Stub>(
                step,
                resource,
                current,
                json!({"managedFields": fields}),
                &manager,
            );
            stored = amended.await?.metadata;
        }
        self.warn_of_edits(step, &stored);
        Ok(Written {
            action: if is_same {
                Action::Unchanged
            } else {
                Action::Configured
            },
            stored,
            is_stamped: self.is_stamped(&object),
            is_rewritten: is_rewritten(&object, &after),
        })
    }

    /// Takes over an earlier deployer's fields and its ID, and gives up `replicas` to an autoscaler.
    /// Returns the object if that changed it.
    async fn transfer_field_ownership(
        self,
        step: &Step,
        resource: &Resource,
        current: &Current,
        live: Option<&Value>,
    ) -> Result<Option<Value>, ApiError> {
        let manager = &self.instance.manager();
        let handover = |live: &Value| {
            let entries = live.items("/metadata/managedFields");
            let fields = match current.fields {
                Fields::Deployed => step.adopted_fields(entries, live, manager),
                _ => step
                    .wanted
                    .replicas_to_keep(live)
                    .and_then(|_| ownership::give_up_replicas(entries, manager)),
            };
            Some(
                json!({"managedFields": fields?, "resourceVersion": live.text("/metadata/resourceVersion")}),
            )
        };
        let mut metadata = live.and_then(handover).unwrap_or_default();
        if current.moves {
            metadata.put(
                &["labels", &self.instance.settings.label_key],
                self.context.id.as_str(),
            );
        }
        if metadata.is_null() {
            return Ok(None);
        }
        let manager = if current.moves { MOVE_MANAGER } else { manager };
        let amended = self.amend(step, resource, current, metadata, manager);
        amended.await.map(Some)
    }

    pub async fn amend<T: Shape>(
        self,
        step: &Step,
        resource: &Resource,
        current: &Current,
        metadata: Value,
        manager: &str,
    ) -> Result<T, ApiError> {
        let (object, mut patch) = (step.object(), json!({"metadata": metadata}));
        patch.put(&["metadata", "uid"], current.uid.as_str());
        let cluster = &self.context.cluster;
        let patched = cluster.patch::<T>(
            resource,
            &object.namespace,
            &object.name,
            Patch::Merge(&patch),
            Write::by(manager),
        );
        patched.await
    }
}

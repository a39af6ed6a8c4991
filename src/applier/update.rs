//! The requests that create or update an object, and the conditions that they carry.

use serde_json::{Value, json};

use crate::{
    applier::{
        converge::Upgrade,
        send::{Sender, Verb},
        write::{Writer, Written},
    },
    cluster::{ApiError, Patch, Shape, Write},
    model::{Kind, Metadata, ObjectExt, Resource, Stub, names::MOVE_MANAGER},
    plan::{
        bundle::Served,
        event::Action,
        redact::diff::Difference,
        update::{drift, edits},
        write::{
            manifest, ownership,
            step::{Current, Fields, Step},
        },
    },
    tag,
};

impl Writer<'_> {
    /// The manifest as it is sent.
    pub fn outgoing(self, step: &Step, live: Option<&Value>) -> Value {
        let (mut object, warnings) = self.instance.outgoing(&step.wanted, live, self.options);
        for warning in warnings {
            self.context.warn(format!("{}: {warning}", step.object()));
        }
        manifest::drop_nulls(&mut object);
        if step.hook.is_some() {
            manifest::keep_job_name(&mut object, step.wanted.manifest.head());
        }
        object
    }

    /// The scope of a kind that was unknown at the start was only a guess.
    fn scoped(self, step: &Step, resource: &Resource, live: Option<&Value>) -> Value {
        let mut object = self.outgoing(step, live);
        if !resource.namespaced {
            object.take_out(&["metadata", "namespace"]);
        }
        object
    }

    pub async fn create(self, step: &Step, resource: &Resource) -> Result<Written, ApiError> {
        let (object, manager) = (self.scoped(step, resource, None), self.instance.manager());
        let sender = Sender {
            writer: self,
            step,
            resource,
            manager: &manager,
            dry_run: !self.context.writes(),
        };
        if sender.dry_run {
            let tried = self.try_out(step, resource, sender.create(object.clone()));
            return Ok(self.shown(step, None, tried.await?.unwrap_or(object)));
        }
        let Stub { metadata } = sender.create(object).await?;
        Ok(Written {
            action: Action::Created,
            stored: Some(metadata),
        })
    }

    /// Writes over a stored object, and makes its fields earmark's if they are not yet.
    pub async fn update(
        self,
        step: &Step,
        resource: &Resource,
        current: &Current,
    ) -> Result<Written, ApiError> {
        let (wanted, own, dry_run) = (
            &*step.wanted,
            self.instance.manager(),
            !self.context.writes(),
        );
        // A real run moves the object first.
        let manager = if dry_run && current.moves {
            MOVE_MANAGER
        } else {
            own.as_str()
        };
        let sender = Sender {
            writer: self,
            step,
            resource,
            manager,
            dry_run,
        };
        let is_as_written = self.is_as_written(step);
        // Only a changed manifest can leave a default behind, and a ConfigMap has none.
        let is_plain = current.fields == Fields::Ours
            && !current.was_replaced
            && !resource.kind.is_custom()
            && (!self.options.revert_edits || current.edits.is_empty())
            && (is_as_written || resource.kind.is(Kind::ConfigMap));
        let mut before = None;
        // A changed manifest may change only who owns a field, and the version cannot tell that.
        if dry_run
            || !is_plain
            || !is_as_written
            || wanted.is_autoscaled
            || tag::has_templates(&wanted.manifest.open(), &self.instance.settings)
        {
            before = Some(sender.get().await?);
        }
        let mut object = self.scoped(step, resource, before.as_ref());
        object.put(&["metadata", "uid"], current.uid.as_str());
        let mut handed_over = None;
        if !dry_run {
            handed_over = self
                .transfer_field_ownership(step, resource, current, before.as_ref())
                .await?;
        } else if let Some(count) = before
            .as_ref()
            .and_then(|live| wanted.replicas_to_keep(live))
        {
            // A real run gives up the field, which leaves its value.
            object.put(&["spec", "replicas"], count);
        }
        let write = async {
            if is_plain {
                match sender.send::<Value>(Verb::Apply, &object).await {
                    Err(error) if error.is_about_content() => {}
                    applied => return applied,
                }
            }
            let read;
            let live = match handed_over.as_ref().or(before.as_ref()) {
                Some(live) => live,
                None => {
                    read = sender.get().await?;
                    &read
                }
            };
            let upgrade = Upgrade {
                sender,
                current,
                object: &object,
                live,
            };
            Box::pin(upgrade.run()).await
        };
        let after = match dry_run {
            true => self.try_out(step, resource, write).await?,
            false => Some(write.await?),
        };
        let mut after = after.unwrap_or(object);
        if current.fields == Fields::Mixed {
            let fields = ownership::beside_writers(after.items("/metadata/managedFields"), &own);
            after.put(&["metadata", "managedFields"], fields);
        } else if current.fields == Fields::Deployed
            && dry_run
            && let Some(live) = &before
            && let Some(fields) = ownership::adopt_managed_fields(
                after.items("/metadata/managedFields"),
                &own,
                live,
                &wanted.manifest.open(),
            )
        {
            after.put(&["metadata", "managedFields"], fields);
        }
        let mut metadata = Metadata::of(&after);
        for warning in edits::warnings(wanted, &metadata, &own) {
            self.context.warn(warning);
        }
        if dry_run {
            return Ok(self.shown(step, before, after));
        }
        let is_same = self.is_as_before(step, current, &metadata)
            || before.is_some_and(|before| Difference::is_none_between(&before, &after));
        if current.fields == Fields::Mixed {
            let fields = json!({"managedFields": after["metadata"]["managedFields"]});
            let amended = self.amend::<Stub>(step, resource, current, fields, manager);
            metadata = amended.await?.metadata;
        }
        Ok(Written {
            action: if is_same {
                Action::Unchanged
            } else {
                Action::Configured
            },
            stored: Some(metadata),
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
                Fields::Deployed => ownership::adopt_managed_fields(
                    entries,
                    manager,
                    live,
                    &step.wanted.manifest.open(),
                ),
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

    async fn amend<T: Shape>(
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

    /// Whether the manifest is the one last written.
    fn is_as_written(self, step: &Step) -> bool {
        let entry = self.instance.inventory.get(&step.object().key());
        entry.is_some_and(|entry| entry.digest == self.instance.digest(&step.wanted, self.options))
    }

    /// Whether an update changed nothing. A controller's write of the status in between does not count.
    fn is_as_before(self, step: &Step, before: &Current, after: &Metadata) -> bool {
        let now = drift::fingerprint(after, &self.instance.manager());
        before.seen.resource_version == after.resource_version
            || (self.is_as_written(step)
                && (!self.options.revert_edits || before.edits.is_empty())
                && drift::is_same(&before.seen, &now))
    }

    /// The result of a dry run. `None` for an object that cannot be tried, since its namespace, its
    /// schema or a dependency comes only with the bundle.
    async fn try_out(
        self,
        step: &Step,
        resource: &Resource,
        dry_run: impl Future<Output = Result<Value, ApiError>>,
    ) -> Result<Option<Value>, ApiError> {
        if step.wanted.served != Served::Yes
            || self.plan.new_namespaces.contains(&step.object().namespace)
        {
            return Ok(None);
        }
        match dry_run.await {
            Err(error) if self.is_early(&error, resource) => Ok(None),
            tried => tried.map(Some),
        }
    }
}

//! The requests of `--from-helm`: reading the release, marking its objects, and retiring it. Each can
//! be repeated, so a run that was killed is finished by the next.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    applier::{context::Context, descendants, read::lookup},
    cluster::{MAX_IN_FLIGHT, Patch, Write},
    helm::{Release, Storage},
    model::{
        Failure, Live, ObjectExt, ObjectKey, Reason, Stub,
        names::{MOVE_MANAGER, RECORD_ANNOTATION},
        printable,
        record::{Entry, Outcome, Record},
        revision::{Revision, RevisionInfo},
    },
    plan::{
        bundle::{Bundle, Input},
        needs,
        options::{Command, Options},
        record::{helm_import::HelmImport, history, instance::Instance},
    },
    tag,
};

/// Controllers write status all the time, and each such write is a conflict.
const MOST_ATTEMPTS: usize = 10;

/// A release that Helm still has.
pub struct HelmRelease {
    name: String,
    storage: Storage,
    /// The revision that Helm would upgrade from, without its manifests.
    current: Release,
    /// The manifests of that revision, and then of those that failed since.
    bundles: Vec<Bundle>,
}

impl HelmRelease {
    /// `None` if this instance has taken the release over already.
    pub async fn read(
        context: &Context<'_>,
        name: &str,
        record: Option<&Record>,
        has_values: bool,
        options: &Options,
    ) -> Result<Option<Self>, Failure> {
        let read =
            context.unless_stopped(Self::try_read(context, name, record, has_values, options));
        let about = format!("the Helm release {}/{name}", context.namespace);
        read.await
            .map_err(|failure| failure.about(about).before_any_write())
    }

    async fn try_read(
        context: &Context<'_>,
        name: &str,
        record: Option<&Record>,
        has_values: bool,
        options: &Options,
    ) -> Result<Option<Self>, Failure> {
        let (cluster, namespace) = (&context.cluster, &context.namespace);
        let storage = Storage::list(cluster, namespace, name).await?;
        if storage.is_empty() {
            let is_own = storage
                .retired_by
                .iter()
                .any(|by| by == context.id.as_str());
            let cause = match storage.retired_by.first() {
                None => format!("there is none: see `helm list -n {namespace}`"),
                Some(_) if is_own && record.is_some() => return Ok(None),
                Some(by) => format!("the instance {by} has retired it: apply without --from-helm"),
            };
            return Err(Failure::new(Reason::NotFound, cause));
        }
        let mut releases = storage.read(cluster).await?;
        let resolve = |release: &mut Release| {
            let input = Input {
                manifests: std::mem::take(&mut release.manifests),
                ..Input::default()
            };
            let (record, options) = (context.new_record(), Options::of(Command::Apply));
            Bundle::resolve(input, &record, &context.catalog, &options)
        };
        let bundles = releases.iter_mut().map(resolve).collect();
        let current = releases.swap_remove(0);
        if current.namespace != *namespace {
            return Err(Failure::bad_input(format!(
                "it is stored here but installed in the namespace {}, so a controller such as Flux's manages it: remove it there, keeping its objects, and use --adopt",
                printable(&current.namespace)
            )));
        } else if options.rollback_on_failure
            && !current.is_deployed
            && record.is_none_or(|record| record.last_good_revision().is_none())
        {
            return Err(Failure::bad_input(
                "it has never succeeded, so --rollback-on-failure has no revision to return to: leave it out",
            ));
        } else if options.history == Some(0) {
            return Err(Failure::bad_input(
                "its manifest must be stored as a revision: leave out --history 0",
            ));
        } else if current.has_values && !has_values {
            return Err(Failure::bad_input(format!(
                "it has values that Helm would reuse, and none are given: save them with `helm get values {name} -n {namespace} -o yaml > values.yaml`, and add --values values.yaml"
            )));
        }
        if !options.is_diff {
            storage.check_rights(cluster, &context.id).await?;
        }
        Ok(Some(Self {
            name: name.to_owned(),
            storage,
            current,
            bundles,
        }))
    }

    /// What of the release becomes the instance's. Writes nothing.
    pub async fn import(
        &self,
        context: &Context<'_>,
        bundle: &Bundle,
        record: &Record,
    ) -> Result<HelmImport, Failure> {
        let live = context.unless_stopped(self.live(context, bundle)).await?;
        let mut import = HelmImport::of(&self.name, &self.bundles, bundle, &live, record);
        let manifests = self.bundles[0].plain.iter().chain(&self.bundles[0].hooks);
        let content = Revision {
            manifests: manifests.map(|wanted| wanted.manifest.clone()).collect(),
            spared: Vec::new(),
        };
        let current = &self.current;
        let info = RevisionInfo {
            revision: current.number,
            outcome: if current.is_deployed {
                Outcome::Succeeded
            } else {
                Outcome::Failed
            },
            by: String::new(),
            time: current.time.unwrap_or(Timestamp::UNIX_EPOCH),
            chart: current.chart.clone(),
            note: format!("Helm release {}, revision {}", self.name, current.number),
            rollback_to: None,
            pieces: 0,
        };
        import.add_revision(
            info,
            history::without_far_secrets(content, &record.namespace),
            record,
        );
        Ok(import)
    }

    /// Gives the descendants the ID, and hides the release from Helm.
    pub async fn retire(
        &self,
        context: &Context<'_>,
        import: &HelmImport,
        instance: &Instance,
    ) -> Result<(), Failure> {
        let record = &instance.record;
        descendants::label(
            context,
            record,
            import.auto_id.as_ref(),
            needs::related_namespaces(instance),
        )
        .await?;
        let retired = self
            .storage
            .retire(&context.cluster, &context.id, &record.label_key);
        retired
            .await
            .map_err(|failure| failure.about(format!("the Helm release {}", self.name)))
    }

    pub fn not_retired(&self, mut failure: Failure) -> Failure {
        failure.message += &format!(
            "\nHelm still has the release {0}: apply with --from-helm {0} again to finish",
            self.name
        );
        failure
    }

    /// What exists under the names of Helm's objects and of the bundle's.
    async fn live(
        &self,
        context: &Context<'_>,
        bundle: &Bundle,
    ) -> Result<HashMap<ObjectKey, Live>, Failure> {
        let (mut objects, mut seen) = (Vec::new(), HashSet::new());
        for bundle in self.bundles.iter().chain([bundle]) {
            for wanted in bundle.plain.iter().chain(&bundle.hooks) {
                let object = &wanted.object;
                if let Ok(resource) = context.catalog.nearest(object)
                    && !wanted.is_generated()
                    && seen.insert(object.key())
                {
                    objects.push((resource, object));
                }
            }
        }
        let mut found = HashMap::new();
        let reads = lookup::get_all::<Stub>(&context.cluster, &objects, "").await;
        for ((key, lookup), (_, object)) in reads.into_iter().zip(&objects) {
            let live = lookup.map_err(|failure| failure.about(object).before_any_write())?;
            found.extend(live.map(|live| (key, live)));
        }
        Ok(found)
    }
}

/// Makes the release's objects name the record. Only their metadata changes.
pub async fn mark_all(
    context: &Context<'_>,
    import: &HelmImport,
    record: &Record,
) -> Result<(), Failure> {
    let mut marks = Vec::new();
    for entry in &import.entries {
        marks.push(mark(context, import, record, entry));
    }
    let marks: Vec<_> = stream::iter(marks).buffered(MAX_IN_FLIGHT).collect().await;
    Failure::together(marks.into_iter().filter_map(Result::err).collect())
}

/// Gives an object the record's address and the ID, unless it has gone or changed hands.
async fn mark(
    context: &Context<'_>,
    import: &HelmImport,
    record: &Record,
    Entry { object, uid, .. }: &Entry,
) -> Result<(), Failure> {
    let (cluster, resource) = (&context.cluster, context.catalog.describe(object));
    let mut patch = json!({"metadata": {"annotations": {RECORD_ANNOTATION: record.address()}}});
    if tag::is_taggable(&resource.kind, &context.settings) {
        let path = ["metadata", "labels", &record.label_key];
        patch.put(&path, context.id.as_str());
    }
    for _ in 0..MOST_ATTEMPTS {
        let live = lookup::get::<Stub>(cluster, &resource, object).await;
        let live = live.map_err(|failure| failure.about(object))?;
        let is_as_planned =
            |live: &Live| live.uid() == uid && import.is_free(&live.metadata, record);
        let Some(Live { metadata, .. }) = live.filter(is_as_planned) else {
            return Ok(());
        };
        patch.put(&["metadata", "resourceVersion"], metadata.resource_version);
        let (patch, write) = (Patch::Merge(&patch), Write::by(MOVE_MANAGER));
        let patched =
            cluster.patch::<Stub>(&resource, &object.namespace, &object.name, patch, write);
        match patched.await {
            Ok(_) => return Ok(()),
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => return Err(Failure::from(error).about(object)),
        }
    }
    let cause = "someone else keeps changing it: run the command again";
    Err(Failure::new(Reason::Conflict, cause).about(object))
}

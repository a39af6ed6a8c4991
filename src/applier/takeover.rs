//! `--from-helm`, in three steps that can each be repeated. The import makes the release an instance
//! at revision 1, and changes only its objects' metadata. An ordinary upgrade follows. Once that has
//! succeeded, the descendants get the ID and the release is retired.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    applier::{
        context::{Context, Mode},
        descendants, read,
        run::Run,
    },
    cluster::{MAX_IN_FLIGHT, Patch, Write},
    helm::{Release, Storage},
    model::{
        Failure, Live, Metadata, ObjectExt, ObjectKey, Reason, Stub,
        names::{MOVE_MANAGER, RECORD_ANNOTATION},
        printable,
        record::{Entry, Outcome, Record, Verb},
        revision::{Revision, RevisionInfo},
    },
    plan::{
        bundle::{Bundle, Input},
        options::{Command, Options},
        record::{helm_import::HelmImport, history},
    },
    store::{
        record::{self, Stored},
        revision,
    },
    tag,
};

/// Controllers write status all the time, and each such write is a conflict.
const MOST_ATTEMPTS: usize = 10;

/// A release that Helm still has.
pub struct Handover {
    name: String,
    storage: Storage,
    /// The revision that Helm would upgrade from, without its manifests.
    current: Release,
    /// The manifests of that revision, and then of those that failed since.
    bundles: Vec<Bundle>,
}

fn refused(failure: Failure) -> Failure {
    Failure {
        refused: true,
        ..failure
    }
}

impl Handover {
    /// `None` if this instance has taken the release over already.
    pub async fn read(
        context: &Context<'_>,
        name: &str,
        has_values: bool,
        options: &Options,
    ) -> Result<Option<Self>, Failure> {
        let read = context.unless_stopped(Self::try_read(context, name, has_values, options));
        let about = format!("the Helm release {}/{name}", context.namespace);
        read.await.map_err(|failure| refused(failure.about(about)))
    }

    async fn try_read(
        context: &Context<'_>,
        name: &str,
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
                Some(_) if is_own && context.load().await?.is_some() => return Ok(None),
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
        } else if options.history == Some(0) {
            return Err(Failure::bad_input(
                "its manifest must be stored as a revision: leave out --history 0",
            ));
        } else if current.has_values && !has_values {
            return Err(Failure::bad_input(format!(
                "it has values that Helm would reuse, and none are given: save them with `helm get values {name} -n {namespace} -o yaml > values.yaml`, and add --values values.yaml"
            )));
        }
        storage.check_rights(cluster, &context.id).await?;
        Ok(Some(Self {
            name: name.to_owned(),
            storage,
            current,
            bundles,
        }))
    }

    /// What to import, and the upgrade as it will be afterwards. Writes nothing.
    pub async fn plan(
        &self,
        context: &Context<'_>,
        input: Input,
        options: &Options,
    ) -> Result<(Arc<HelmImport>, Run), Failure> {
        let stored = context.load().await?;
        let record =
            (stored.as_ref()).map_or_else(|| context.new_record(), |own| own.record.clone());
        if options.rollback_on_failure
            && !self.current.is_deployed
            && record.last_good_revision().is_none()
        {
            return Err(Failure::bad_input(format!(
                "the Helm release {} has never succeeded, so --rollback-on-failure has no revision to return to: leave it out",
                self.name
            )));
        }
        let bundle = Bundle::resolve(input, &record, &context.catalog, options);
        let live = context.unless_stopped(self.live(context, &bundle)).await?;
        let name = &self.name;
        let takeover = HelmImport::of(name, &self.bundles, &bundle, &live, &record);
        let takeover = Arc::new(takeover);
        let mut imported = record.clone();
        takeover.enter(&mut imported);
        let stored = Some(Stored {
            record: imported,
            ..stored.unwrap_or(Stored {
                record,
                head: Metadata::default(),
                parts: 0,
            })
        });
        let preview = Context {
            mode: Mode::DryRun,
            ..context.clone()
        };
        let run = Run::prepare(&preview, stored, context.catalog.clone(), &bundle, options);
        Ok((takeover, run.await?))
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
        let reads = read::get_all::<Stub>(&context.cluster, &objects, "").await;
        for ((key, lookup), (_, object)) in reads.into_iter().zip(&objects) {
            let live = lookup.map_err(|failure| refused(failure.about(object)))?;
            found.extend(live.map(|live| (key, live)));
        }
        Ok(found)
    }

    /// Returns the record's version before and after.
    pub async fn import(
        &self,
        context: &Context<'_>,
        takeover: &HelmImport,
    ) -> Result<(Option<String>, Option<String>), Failure> {
        let Some(lock) = context.lock().await? else {
            let cause = format!("the namespace {} is being deleted", context.namespace);
            return Err(Failure::new(Reason::NotFound, cause));
        };
        let import = async {
            let (cluster, stored) = (&context.cluster, context.load().await?);
            let before = Stored::version(&stored);
            let (mut record, parts) =
                stored.map_or_else(|| (context.new_record(), 0), |own| (own.record, own.parts));
            takeover.enter(&mut record);
            record.adopting.clear();
            self.save_revision(context, &mut record).await?;
            // As in any run, the record lists each object before it is written.
            record.begin(Verb::Apply, Timestamp::now());
            let (_, parts) = record::save(cluster, &record, parts).await?;
            let mut marks = Vec::new();
            for entry in &takeover.entries {
                marks.push(mark(context, takeover, &record, entry));
            }
            let marks: Vec<_> = stream::iter(marks).buffered(MAX_IN_FLIGHT).collect().await;
            Failure::together(marks.into_iter().filter_map(Result::err).collect())?;
            record.finish(None, Vec::new(), Timestamp::now());
            let (head, _) = record::save(cluster, &record, parts).await?;
            Ok((before, Some(head.resource_version)))
        };
        let outcome = context.guarded(Some(&lock), import).await;
        lock.release().await;
        outcome
    }

    /// Stores Helm's manifest, unless the history has it or something newer.
    async fn save_revision(
        &self,
        context: &Context<'_>,
        record: &mut Record,
    ) -> Result<(), Failure> {
        let (current, last) = (&self.current, record.revisions.last());
        if last.is_some_and(|last| current.time.is_none_or(|time| time <= last.time)) {
            return Ok(());
        }
        let number = last.map_or(1, |last| last.revision.saturating_add(1));
        let bundle = &self.bundles[0];
        let manifests = bundle.plain.iter().chain(&bundle.hooks);
        let content = Revision {
            manifests: manifests.map(|wanted| &wanted.manifest).collect(),
            spared: Vec::new(),
        };
        let content = history::without_far_secrets(content, &context.namespace);
        let content = revision::encode(&content)?;
        let (saved, by) = futures::join!(
            revision::save(&context.cluster, record, number, &content),
            revision::user(&context.cluster)
        );
        let pieces = saved
            .map_err(|error| refused(Failure::from(error).about("no revision can be stored")))?;
        record.ahead_of_history = false;
        record.revisions.push(RevisionInfo {
            revision: number,
            outcome: match current.is_deployed {
                true => Outcome::Succeeded,
                false => Outcome::Failed,
            },
            by,
            time: current.time.unwrap_or_else(Timestamp::now),
            chart: current.chart.clone(),
            note: format!("Helm release {}, revision {}", self.name, current.number),
            rollback_to: None,
            pieces,
        });
        Ok(())
    }

    /// `applied` is how the upgrade ended.
    pub async fn conclude(
        &self,
        context: &Context<'_>,
        takeover: &HelmImport,
        applied: Result<(), Failure>,
    ) -> Result<(), Failure> {
        let concluded = async {
            applied?;
            let Some(Stored { record, .. }) = context.load().await? else {
                return Err(record::absent(&context.namespace, &context.id));
            };
            let objects = record.inventory.iter().map(|entry| &entry.object);
            let mut namespaces: BTreeSet<_> = objects.map(|own| own.namespace.clone()).collect();
            namespaces.insert(context.namespace.clone());
            namespaces.remove("");
            let auto_id = takeover.auto_id.as_ref();
            let labelled = descendants::label(context, &record, auto_id, namespaces);
            context.guarded(None, labelled).await?;
            let retired = (self.storage).retire(&context.cluster, &context.id, &record.label_key);
            let retired = context.guarded(None, retired).await;
            retired.map_err(|failure| failure.about(format!("the Helm release {}", self.name)))
        };
        concluded.await.map_err(|mut failure| {
            failure.refused = false;
            failure.message += &format!(
                "\nHelm still has the release {0}: apply with --from-helm {0} again to finish",
                self.name
            );
            failure
        })
    }
}

/// Gives an object the record's address and the ID, unless it has gone or changed hands.
async fn mark(
    context: &Context<'_>,
    takeover: &HelmImport,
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
        let live = read::get::<Stub>(cluster, &resource, object).await;
        let live = live.map_err(|failure| failure.about(object))?;
        let is_as_planned =
            |live: &Live| live.uid() == uid && takeover.is_free(&live.metadata, record);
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

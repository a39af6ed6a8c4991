//! The requests of `--from-helm`: reading the release, and retiring it. Each can be repeated,
//! so a run that was killed is finished by the next.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;

use crate::{
    applier::{context::Context, descendants, read::lookup},
    helm::{HelmRevision, RETIRED_BY, Storage, check_release_name},
    model::{
        Failure, Live, ObjectKey, Reason, Stub,
        record::{Outcome, Record},
        revision::{Revision, RevisionInfo},
        some_of,
    },
    plan::{
        bundle::{Bundle, Input},
        needs,
        options::{Command, Options},
        record::{
            helm_import::{self, HelmImport},
            history,
            instance::Instance,
        },
    },
};

/// A release that Helm still has.
pub struct HelmRelease {
    pub name: String,
    storage: Storage,
    /// The manifests of the revision that Helm would upgrade from, and then of those that failed since.
    bundles: Vec<Bundle>,
    /// Helm's revisions that the history lacks, oldest first.
    pub revisions: Arc<[(RevisionInfo, Revision)]>,
}

impl HelmRelease {
    /// `None` if this instance has taken the release over already.
    pub async fn read(
        context: &Context<'_>,
        name: &str,
        record: Option<&Record>,
        options: &Options,
    ) -> Result<Option<Self>, Failure> {
        let read = context.unless_stopped(Self::try_read(context, name, record, options));
        let about = format!("the Helm release {}/{name}", context.namespace);
        read.await
            .map_err(|failure| failure.about(about).before_any_write())
    }

    async fn try_read(
        context: &Context<'_>,
        name: &str,
        record: Option<&Record>,
        options: &Options,
    ) -> Result<Option<Self>, Failure> {
        let (cluster, namespace) = (&context.cluster, &context.namespace);
        let storage = Storage::list(cluster, namespace, name).await?;
        if storage.is_empty() {
            let is_own = storage
                .retired
                .iter()
                .any(|(_, by)| by == context.id.as_str());
            let cause = match storage.retired.first() {
                None => format!("there is none: see `helm list -n {namespace}`"),
                Some(_) if is_own && record.is_some() => return Ok(None),
                Some((_, by)) => {
                    format!("the instance {by} has retired it: apply without --from-helm")
                }
            };
            return Err(Failure::new(Reason::NotFound, cause));
        }
        let record = record.cloned().unwrap_or_else(|| context.new_record());
        let rights = async {
            if options.is_diff {
                return Ok(());
            }
            storage.check_rights(cluster, &context.id).await
        };
        // The run's own revision takes one place.
        let places = history::limit(&record, options).saturating_sub(1);
        let (current, earlier, rights) = futures::join!(
            storage.read_current(cluster),
            storage.read_earlier(cluster, places),
            rights
        );
        let current = current?;
        if let Some(first) = current.first() {
            helm_import::check(&first.namespace, first.is_deployed, &record, options)?;
        }
        rights?;
        let (mut revisions, mut bundles) = (Vec::new(), Vec::new());
        for read in earlier {
            match read {
                Ok(revision) => revisions.push(convert(context, name, revision, &record).0),
                Err(failure) if failure.is_outage() => return Err(failure),
                Err(failure) => {
                    context.warn(format!("an earlier revision is not imported: {failure}"))
                }
            }
        }
        for revision in current {
            let (revision, bundle) = convert(context, name, revision, &record);
            revisions.push(revision);
            bundles.push(bundle);
        }
        Ok(Some(Self {
            name: name.to_owned(),
            storage,
            bundles,
            revisions: helm_import::new_revisions(revisions, &record).into(),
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
        import.revisions = self.revisions.clone();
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

/// One of Helm's revisions as earmark stores it, and as a bundle.
fn convert(
    context: &Context<'_>,
    name: &str,
    helms: HelmRevision,
    record: &Record,
) -> ((RevisionInfo, Revision), Bundle) {
    let input = Input {
        manifests: helms.manifests,
        release: Some(helms.release),
        marks: Some(name.to_owned()),
        ..Input::default()
    };
    let bundle = Bundle::resolve(
        input,
        record,
        &context.catalog,
        &Options::of(Command::Apply),
    );
    let wanted = bundle.plain.iter().chain(&bundle.hooks);
    let content = Revision {
        manifests: wanted.map(|wanted| wanted.manifest.clone()).collect(),
        spared: Vec::new(),
        release: bundle.release.clone(),
    };
    let info = RevisionInfo {
        revision: helms.number,
        outcome: if helms.has_succeeded {
            Outcome::Succeeded
        } else {
            Outcome::Failed
        },
        by: String::new(),
        time: helms.time.unwrap_or(Timestamp::UNIX_EPOCH),
        chart: helms.chart,
        note: format!("Helm release {name}, revision {}", helms.number),
        rollback_to: None,
        pieces: 0,
    };
    (
        (
            info,
            history::without_far_secrets(content, &record.namespace),
        ),
        bundle,
    )
}

/// After a delete: Helm cannot use the release's name while its retired Secrets exist.
pub async fn name_retired_secrets(context: &Context<'_>, record: &Record) {
    let (id, namespace) = (&record.instance, &record.namespace);
    let Some(release) = record
        .from_helm
        .as_deref()
        .filter(|name| check_release_name(name).is_ok())
    else {
        return;
    };
    let Ok(storage) = Storage::list(&context.cluster, namespace, release).await else {
        return;
    };
    let own = storage.retired.iter().filter(|(_, by)| by == id.as_str());
    let names = some_of(own.map(|(name, _)| name));
    if !names.is_empty() {
        context.warn(format!(
            "left the retired Secrets of the Helm release {release}, which keep Helm from installing that name: {names}. `kubectl delete secret -n {namespace} -l {RETIRED_BY}={id}` removes them"
        ));
    }
}

//! From manifests to the objects that they ask for, as far as that is known without the cluster's
//! objects.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    bundle::{remove_keys, strip_server_fields},
    health,
    model::{
        Catalog, Failure, GroupKind, InstanceId, Kind, Manifest, Metadata, ObjectExt, ObjectKey,
        ObjectRef, Origin, Packed, Resource, Unresolved, check_namespace, is_namespace_default,
        names::{EXPIRES_ANNOTATION, RECORD_ANNOTATION, RECORD_LABEL, WITH_CRDS_ANNOTATION},
        record::Record,
        revision::{ChartInfo, Release},
    },
    plan::{
        hooks::annotations::{self, Hook, Occasion},
        options::Options,
        write::{chart, manifest},
    },
};

const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";

/// Reads the subfolders that `-f` passed over for want of `-R`. Only a prune needs them.
pub type Subfolders = Arc<dyn Fn() -> Skipped + Send + Sync>;

/// What those subfolders hold.
#[derive(Default)]
pub struct Skipped {
    pub manifests: Vec<Manifest<Packed>>,
    /// The name and text of each file that may be a manifest and does not parse.
    pub unread: Vec<(String, String)>,
}

/// What could be read, and what could not.
#[derive(Clone, Default)]
pub struct Input {
    pub manifests: Vec<Manifest<Packed>>,
    pub problems: Vec<Failure>,
    /// How many of the first manifests come from a chart's `crds/`.
    pub crd_count: usize,
    /// Members to leave as they are, though no manifest names them.
    pub spared: Vec<ObjectRef>,
    pub skipped: Option<Subfolders>,
    pub chart: ChartInfo,
    /// With this, the manifests mean what they do to Helm, and Argo CD's hooks and waves do not count.
    pub release: Option<Release>,
    /// Why the chart could be rendered only without look-ups. Such manifests are never applied: the
    /// run must install the chart's CRDs and render it again.
    pub render_failure: Option<Failure>,
    /// The release name for Helm's marks, if the manifests are to get them.
    pub marks: Option<String>,
}

#[derive(Clone)]
pub struct Wanted {
    pub object: ObjectRef,
    /// What is sent, but for the instance's own marks.
    pub manifest: Packed,
    pub digest: String,
    pub body_digest: String,
    /// `None` for a namespace that objects need and the bundle does not define.
    pub origin: Option<Origin>,
    pub served: Served,
    pub hook: Option<Hook>,
    /// It leaves its `replicas` to an autoscaler of the bundle.
    pub is_autoscaled: bool,
    /// If it exists outside the instance, it is used as it is.
    pub is_shared: bool,
    /// Whether the kind filters admit it.
    pub is_selected: bool,
}

/// Whether the cluster knows an object's kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Served {
    Yes,
    /// A CRD of the bundle will serve it.
    Soon,
    No(Unresolved),
}

#[derive(Default)]
pub struct Bundle {
    pub plain: Vec<Arc<Wanted>>,
    pub hooks: Vec<Arc<Wanted>>,
    /// What others make, and why. It is not pruned.
    pub left_out: Vec<(ObjectRef, &'static str)>,
    /// What is marked never to be applied, and by which mark.
    pub never_applied: Vec<(ObjectRef, &'static str)>,
    pub spared: Vec<ObjectRef>,
    pub skipped: Option<Subfolders>,
    pub chart: ChartInfo,
    pub release: Option<Release>,
    /// The release name in the Helm marks that this run adds.
    pub marks: Option<String>,
    /// As in [`Input`].
    pub render_failure: Option<Failure>,
    /// The chart was to be rendered with the last values, and those are unknown.
    pub lacks_values: bool,
    /// The values or the chart differ from the last revision's, whether or not the objects do.
    pub has_new_values: bool,
    pub problems: Vec<Failure>,
}

impl Wanted {
    pub fn new(record: &Record, mut manifest: Value, origin: Option<Origin>) -> Self {
        forget_other_record(&mut manifest);
        manifest.put(
            &["metadata", "annotations", RECORD_ANNOTATION],
            record.address(),
        );
        let mut object = manifest.reference();
        if object.name.is_empty() {
            object.name = manifest.text("/metadata/generateName").to_owned();
        }
        Self {
            object,
            digest: manifest::digest(&mut manifest),
            hook: Hook::of(&manifest),
            manifest: Packed::from(&manifest),
            body_digest: manifest::body_digest(manifest),
            origin,
            served: Served::Yes,
            is_autoscaled: false,
            is_shared: false,
            is_selected: true,
        }
    }

    /// Whether each run gives it another name. Its `object` then has only the start of one.
    pub fn is_generated(&self) -> bool {
        self.manifest.head().name().is_empty()
    }

    pub fn runs_on(&self, occasion: Occasion) -> bool {
        (self.hook.iter()).any(|hook| hook.on(occasion).next().is_some())
    }

    /// Whether only `earmark test` runs it.
    pub fn is_test(&self) -> bool {
        let runs_otherwise =
            self.hook.iter().any(Hook::is_for_applies) || self.runs_on(Occasion::Delete);
        self.runs_on(Occasion::Test) && !runs_otherwise
    }

    /// The stored count, if the autoscaler is to go on from it. At 0 it would not scale at all.
    pub fn replicas_to_keep(&self, live: &Value) -> Option<u64> {
        let count = live["spec"]["replicas"].as_u64();
        count.filter(|&count| self.is_autoscaled && count > 0)
    }

    /// Names the file, the line and the object in front of a failure.
    pub fn with_origin(&self, failure: Failure) -> Failure {
        let failure = failure.about(&self.object);
        match &self.origin {
            Some(origin) => failure.about(origin),
            None => failure,
        }
    }
}

impl Bundle {
    /// Only the record's name and namespace matter.
    pub fn resolve(
        mut input: Input,
        record: &Record,
        catalog: &Catalog,
        options: &Options,
    ) -> Self {
        let is_chart = input.release.is_some();
        if is_chart || input.crd_count > 0 {
            input.crd_count = chart::remove_copies(&mut input.manifests, input.crd_count);
        }
        let mut bundle = Self {
            problems: input.problems,
            spared: input.spared,
            skipped: input.skipped,
            chart: input.chart,
            release: input.release,
            marks: input.marks,
            render_failure: input.render_failure,
            ..Self::default()
        };
        let mut future = catalog.clone();
        for Manifest { object, .. } in &input.manifests {
            for resource in manifest::defined_by(object) {
                future.add(resource);
            }
        }
        let applies_crds = options
            .kinds
            .admits(&catalog.describe(&Kind::Crd.resource().object("", "")));
        let mut all = Vec::with_capacity(input.manifests.len());
        let mut scaled = HashSet::new();
        for (at, Manifest { object, origin }) in input.manifests.into_iter().enumerate() {
            let mut object = object.open();
            let reference = object.reference();
            let resource = future.describe(&reference);
            let is_served = |catalog: &Catalog| {
                catalog
                    .resolve(&reference.api_version, &reference.kind)
                    .map(drop)
            };
            let served = match is_served(catalog) {
                Ok(()) => Served::Yes,
                Err(_) if applies_crds && is_served(&future).is_ok() => Served::Soon,
                Err(unresolved) => Served::No(unresolved),
            };
            strip_server_fields(&mut object);
            let placed = place(&mut object, &resource, record, options);
            if let Some(mark) = never_applied(&object, is_chart) {
                bundle.never_applied.push((object.reference(), mark));
                continue;
            }
            let hook = Hook::of(&object).filter(|hook| !(is_chart && hook.is_argo));
            let is_from_crds = at < input.crd_count;
            match &bundle.marks {
                Some(_) if is_from_crds => chart::mark_as_from_crds(&mut object),
                // A revision that lacks the marks does not say which of its CRDs came from `crds/`.
                Some(_) if hook.is_some() || (options.is_stored && resource.kind.is_crd()) => {}
                Some(release) => chart::add_helms_marks(&mut object, release, &record.namespace),
                None => {}
            }
            let checked = manifest::prepare(&mut object, hook.is_some())
                .and_then(|()| health::check_annotations(&object));
            if let Err(cause) = checked.and(placed) {
                let problem = Failure::bad_input(cause).about(reference).about(origin);
                bundle.problems.push(problem);
                continue;
            }
            scaled.extend(manifest::scale_target(&object));
            let wanted = Wanted {
                served,
                hook,
                is_shared: (is_from_crds && resource.kind.is_crd())
                    || object.annotation(WITH_CRDS_ANNOTATION).is_some(),
                is_selected: options.kinds.admits(&resource),
                ..Wanted::new(record, object, Some(origin))
            };
            all.push((wanted, resource));
        }
        let known = future.all().chain(all.iter().map(|(_, resource)| resource));
        let misspelt = options.kinds.check(known.map(|resource| &**resource)).err();
        bundle.problems.extend(misspelt.map(Failure::bad_input));

        let keys: HashSet<_> = all.iter().map(|(wanted, _)| wanted.object.key()).collect();
        let tests = all
            .iter()
            .filter(|(wanted, _)| is_chart && wanted.is_test());
        let test_names: Vec<_> = tests
            .map(|(wanted, _)| wanted.object.name.clone())
            .collect();
        for (mut wanted, _) in all {
            if is_chart && wanted.is_test() {
                wanted.digest =
                    manifest::digest(&mut chart::without_names(&wanted.manifest, &test_names));
            }
            wanted.is_autoscaled = scaled.contains(&wanted.object.key())
                && wanted.manifest.open()["spec"]["replicas"].is_null();
            match made_by_others(&wanted, &keys) {
                Some(why) => bundle.left_out.push((wanted.object, why)),
                None if wanted.hook.is_some() => bundle.hooks.push(wanted.into()),
                None if options.command.applies() => bundle.plain.push(wanted.into()),
                None => {}
            }
        }
        bundle
    }

    /// The objects that this run may write.
    pub fn selected(&self) -> impl Iterator<Item = &Arc<Wanted>> {
        let all = self.plain.iter().chain(&self.hooks);
        all.filter(|wanted| wanted.is_selected)
    }

    pub fn has_manifests_of(&self, other: &Self) -> bool {
        let manifests = |bundle: &'_ Self| {
            Vec::from_iter(bundle.selected().map(|wanted| wanted.manifest.clone()))
        };
        manifests(self) == manifests(other)
    }

    pub fn delete_hooks(&self) -> impl Iterator<Item = &Arc<Wanted>> {
        self.hooks
            .iter()
            .filter(|wanted| wanted.runs_on(Occasion::Delete))
    }

    /// The record's own namespace, and those that the objects are in.
    pub fn namespaces<'a>(&'a self, home: &'a str) -> BTreeSet<&'a str> {
        let is_applied =
            |wanted: &&Arc<Wanted>| wanted.hook.as_ref().is_none_or(Hook::is_for_applies);
        let used = self
            .selected()
            .filter(is_applied)
            .map(|wanted| &*wanted.object.namespace);
        used.chain([home]).filter(|name| !name.is_empty()).collect()
    }
}

fn never_applied(object: &Value, is_chart: bool) -> Option<&'static str> {
    if is_chart {
        return None;
    } else if object.annotation(LOCAL_CONFIG) == Some("true") {
        return Some(LOCAL_CONFIG);
    }
    annotations::is_skipped(object).then_some("argocd.argoproj.io/hook: Skip")
}

fn place(
    object: &mut Value,
    resource: &Resource,
    record: &Record,
    options: &Options,
) -> Result<(), String> {
    if !resource.namespaced {
        object.take_out(&["metadata", "namespace"]);
        return Ok(());
    }
    let namespace = &object["metadata"]["namespace"];
    if options.override_namespace || namespace.is_null() || namespace == "" {
        object.put(&["metadata", "namespace"], record.namespace.as_str());
    }
    let is_named_like_the_record = matches!(
        resource.kind.known(),
        Kind::ConfigMap | Kind::Secret | Kind::Lease
    ) && object.label(RECORD_LABEL).is_none()
        && object.namespace() == record.namespace
        && object.name().starts_with(&Record::name(&record.instance));
    if is_named_like_the_record {
        return Err("the instance's record needs this name: rename the object".to_owned());
    }
    check_namespace(object.namespace())
}

/// A dump of a namespace also holds what Kubernetes and earmark put there.
fn made_by_others(wanted: &Wanted, bundle: &HashSet<ObjectKey>) -> Option<&'static str> {
    let (metadata, kind) = (
        Metadata::of(wanted.manifest.head()),
        wanted.object.group_kind().known(),
    );
    let is_controlled = metadata.controller().is_some_and(|owner| {
        [&*wanted.object.namespace, ""]
            .into_iter()
            .any(|namespace| {
                bundle.contains(&ObjectKey {
                    kind: GroupKind::of(&owner.api_version, &owner.kind),
                    namespace: namespace.into(),
                    name: owner.name.clone(),
                })
            })
    });
    if is_controlled {
        Some("its controller is in the manifests, and will make it")
    } else if metadata.label(RECORD_LABEL).is_some() {
        Some("it is part of an instance's record")
    } else if kind == Kind::ConfigMap && is_namespace_default(kind, &metadata) {
        Some("the cluster makes it in every namespace")
    } else {
        None
    }
}

/// A dumped member has its instance's expiry mark. It may also name its record as an owner, and
/// would be collected where that is absent.
fn forget_other_record(manifest: &mut Value) {
    remove_keys(manifest, &["metadata", "annotations"], |key| {
        key == EXPIRES_ANNOTATION
    });
    let named = manifest
        .annotation(RECORD_ANNOTATION)
        .and_then(Record::parse_address);
    if let Some(name) = named.map(|(_, id): (_, InstanceId)| Record::name(&id))
        && let Some(Value::Array(owners)) = manifest.pointer_mut("/metadata/ownerReferences")
    {
        owners.retain(|owner| owner.text("/name") != name);
    }
}

//! Builds what [`plan`] takes, for the instance `web` in the namespace `n`.

use serde_json::{Value, json};

use crate::{
    model::{
        Catalog, Failure, Kind, Live, Manifest, Metadata, ObjectExt, Origin, Resource, Settings,
        names::{DEFAULT_LABEL_KEY, RECORD_ANNOTATION},
        record::{Entry, Record},
    },
    plan::{
        Plan,
        bundle::{Bundle, Input},
        hooks::annotations::Hook,
        options::Options,
        planner,
        record::instance::Instance,
        snapshot::Snapshot,
        write::order,
    },
};

pub const NOW: jiff::Timestamp = jiff::Timestamp::UNIX_EPOCH;

/// A manifest in the namespace `n`, with `more` merged into it.
pub fn object(kind: Kind, name: &str, more: Value) -> Value {
    let resource = kind.resource();
    let mut object = json!({"apiVersion": resource.api_version, "kind": resource.kind.kind, "metadata": {"name": name}});
    if resource.namespaced {
        object.put(&["metadata", "namespace"], "n");
    }
    json_patch::merge(&mut object, &more);
    object
}

pub fn annotated(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

/// What is stored before a run.
pub struct Inputs {
    pub record: Record,
    catalog: Catalog,
    objects: Vec<Live>,
}

impl Inputs {
    pub fn new() -> Self {
        use Kind::*;
        let mut catalog = Catalog::default();
        for kind in [Namespace, ConfigMap, Secret, VolumeClaim, Pod, Job] {
            catalog.add(Resource::clone(kind.resource()));
        }
        let id = "web".parse().unwrap();
        let mut inputs = Self {
            record: Record::new(id, "n".into(), DEFAULT_LABEL_KEY.into(), NOW),
            catalog,
            objects: Vec::new(),
        };
        inputs.store(object(Namespace, "n", json!({})));
        inputs
    }

    /// With these as the members that a successful apply left.
    pub fn with_members(manifests: &[Value]) -> Self {
        let mut inputs = Self::new();
        inputs.record.installed = true;
        for manifest in manifests {
            let mut member = manifest.clone();
            member.put(&["metadata", "labels", DEFAULT_LABEL_KEY], "web");
            member.put(&["metadata", "annotations", RECORD_ANNOTATION], "n/web");
            let uid = inputs.store(member);
            inputs.record.inventory.push(Entry {
                uid,
                hook: Hook::of(manifest).is_some(),
                ..Entry::new(manifest.reference(), order::usual(&manifest.group_kind()))
            });
        }
        inputs
    }

    /// Adds a live object, and returns its UID.
    pub fn store(&mut self, mut object: Value) -> String {
        let uid = format!("u{}", self.objects.len());
        object.put(&["metadata", "uid"], uid.clone());
        self.objects.push(Live {
            resource: self
                .catalog
                .preferred(&object.group_kind())
                .unwrap()
                .clone(),
            metadata: Metadata::of(&object),
            detail: Some(object),
        });
        uid
    }

    pub fn instance(&self, options: &Options) -> Instance {
        let head_uid = self.record.installed.then(|| "head".to_owned());
        Instance::new(
            self.record.clone(),
            head_uid,
            &Settings::default(),
            options,
            NOW,
        )
    }

    pub fn bundle(&self, manifests: &[Value], options: &Options) -> Bundle {
        let manifest = |(object, line): (&Value, usize)| Manifest {
            object: object.into(),
            origin: Origin {
                file: "bundle".into(),
                line,
            },
        };
        let input = Input {
            manifests: manifests.iter().zip(1..).map(manifest).collect(),
            ..Input::default()
        };
        Bundle::resolve(input, &self.record, &self.catalog, options)
    }

    pub fn plan(&self, manifests: &[Value], options: &Options) -> Result<Plan, Failure> {
        let bundle = self.bundle(manifests, options);
        planner::plan(
            &bundle,
            &self.instance(options),
            &self.snapshot(&bundle),
            options,
        )
    }

    fn snapshot(&self, bundle: &Bundle) -> Snapshot {
        let lookup = |live: &Live| (live.key(), Ok(Some(live.clone())));
        let absent = bundle
            .selected()
            .map(|wanted| (wanted.object.key(), Ok(None)));
        Snapshot {
            catalog: self.catalog.clone(),
            objects: absent.chain(self.objects.iter().map(lookup)).collect(),
            same_id_elsewhere: Some(Vec::new()),
            related: self.objects.clone(),
            ..Snapshot::default()
        }
    }
}

//! The objects that the appliers apply, and the checks that they did.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::load::send_all;
use crate::support::*;

/// The instance ID, the Helm release, and the value of the objects' label `part-of`.
pub const ID: &str = "bench";

/// The label that an upgrade adds to every object.
pub const NEW_LABEL: &str = "chart-version";

/// The kinds, as kubectl takes them.
pub const PLURALS: &str = "configmaps,secrets,serviceaccounts,services,deployments";

/// API version, kind and plural, in the order in which they take turns.
const KINDS: [(&str, &str, &str); 5] = [
    ("v1", "ConfigMap", "configmaps"),
    ("v1", "Secret", "secrets"),
    ("v1", "ServiceAccount", "serviceaccounts"),
    ("v1", "Service", "services"),
    ("apps/v1", "Deployment", "deployments"),
];

/// What the controllers make, one for each Deployment or Service.
const DESCENDANTS: [(&str, &str); 3] = [
    ("apps/v1", "replicasets"),
    ("discovery.k8s.io/v1", "endpointslices"),
    ("v1", "endpoints"),
];

pub fn workload_spec(name: &str) -> Value {
    json!({
        "replicas": 0,
        "selector": {"matchLabels": {"app": name}},
        "template": {
            "metadata": {"labels": {"app": name}},
            "spec": {"containers": [{"name": "app", "image": "example.test/app:1", "ports": [{"containerPort": 80}]}]},
        },
    })
}

pub struct Workload {
    objects: Vec<Value>,
    /// One YAML file, which is also the chart's only template.
    pub file: PathBuf,
    pub chart: PathBuf,
}

impl Workload {
    pub fn new(user: &User, count: usize) -> Self {
        Self::of(user, (0..count - count % KINDS.len()).map(object).collect())
    }

    /// The same objects, each with [`NEW_LABEL`].
    pub fn next_version(&self, user: &User) -> Self {
        let mut objects = self.objects.clone();
        for object in &mut objects {
            object["metadata"]["labels"][NEW_LABEL] = "two".into();
        }
        Self::of(user, objects)
    }

    /// The API version and the plural of each kind.
    pub fn collections() -> impl Iterator<Item = (&'static str, &'static str)> {
        KINDS
            .into_iter()
            .map(|(api_version, _, plural)| (api_version, plural))
    }

    fn of(user: &User, objects: Vec<Value>) -> Self {
        let chart = user.folder();
        let file = chart.join("templates/objects.yaml");
        fs::create_dir(chart.join("templates")).unwrap();
        fs::write(
            chart.join("Chart.yaml"),
            "apiVersion: v2\nname: bench\nversion: 1.0.0\n",
        )
        .unwrap();
        let documents: Vec<_> = objects
            .iter()
            .map(|object| serde_saphyr::to_string(object).unwrap())
            .collect();
        fs::write(&file, documents.join("---\n")).unwrap();
        Self {
            objects,
            file,
            chart,
        }
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    /// The floor: the same applies on new connections, with the requests made beforehand. In seconds.
    pub fn apply_directly(&self, user: &User, namespace: &str) -> f64 {
        let request = |(object, (api_version, _, plural)): (&Value, &(&str, &str, &str))| {
            let path = path(api_version, plural, namespace, name_of(object));
            let path = path + "?fieldManager=floor&force=true&fieldValidation=Strict";
            user.prepare(
                "PATCH",
                &path,
                "application/apply-patch+yaml",
                object.to_string(),
            )
        };
        let requests: Vec<_> = self
            .objects
            .iter()
            .zip(KINDS.iter().cycle())
            .map(request)
            .collect();
        let https = Https::trusting(&user.ca);
        let start = Instant::now();
        send_all(&https, requests.into_iter(), |_, _| {});
        start.elapsed().as_secs_f64()
    }

    /// Checks that every object is stored, and if `tagged`, that it has the instance's label.
    pub fn assert_stored(&self, cluster: &Cluster, namespace: &str, tagged: bool) {
        let selector = if tagged {
            format!("part-of%3D{ID},{LABEL}%3D{ID}")
        } else {
            format!("part-of%3D{ID}")
        };
        for (api_version, _, plural) in KINDS {
            let stored = cluster.list(&format!(
                "{}?labelSelector={selector}",
                path(api_version, plural, namespace, "")
            ));
            assert_eq!(
                stored.len(),
                self.len() / KINDS.len(),
                "{plural} in {namespace}"
            );
        }
    }

    /// Waits until the controllers have done all that these objects give them to do.
    pub fn await_descendants(&self, cluster: &Cluster, namespace: &str) {
        for (api_version, plural) in DESCENDANTS {
            let path = path(api_version, plural, namespace, "");
            eventually(&path, || count(cluster, &path) == self.len() / KINDS.len());
        }
        let deployments = path("apps/v1", "deployments", namespace, "");
        let rolled_out = |deployment: &Value| {
            let mut conditions = deployment["status"]["conditions"]
                .as_array()
                .into_iter()
                .flatten();
            conditions.any(|condition| condition["reason"] == "NewReplicaSetAvailable")
        };
        eventually(&deployments, || {
            cluster.list(&deployments).iter().all(rolled_out)
        });
    }
}

/// Checks that every object is gone, and waits until their descendants are too.
pub fn assert_deleted(cluster: &Cluster, namespace: &str) {
    for (api_version, _, plural) in KINDS {
        let path = format!(
            "{}?labelSelector=part-of%3D{ID}",
            path(api_version, plural, namespace, "")
        );
        assert_eq!(cluster.list(&path).len(), 0, "{path}");
    }
    for (api_version, plural) in DESCENDANTS {
        let path = path(api_version, plural, namespace, "");
        eventually(&path, || count(cluster, &path) == 0);
    }
}

/// Without fetching the objects.
fn count(cluster: &Cluster, collection: &str) -> usize {
    let page = cluster.get(&format!("{collection}?limit=1"));
    let remaining = page["metadata"]["remainingItemCount"]
        .as_u64()
        .unwrap_or_default();
    page["items"].as_array().unwrap().len() + remaining as usize
}

fn object(index: usize) -> Value {
    let (api_version, kind, _) = KINDS[index % KINDS.len()];
    let name = format!("app-{}", index / KINDS.len());
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": {"part-of": ID}}});
    match kind {
        "ConfigMap" => object["data"] = json!({"name": name}),
        "Secret" => object["data"] = json!({"password": BASE64_STANDARD.encode(&name)}),
        "Service" => {
            object["spec"] =
                json!({"clusterIP": "None", "selector": {"app": name}, "ports": [{"port": 80}]})
        }
        "Deployment" => object["spec"] = workload_spec(&name),
        _ => {}
    }
    object
}

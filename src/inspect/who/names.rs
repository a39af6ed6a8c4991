//! The readable name behind a mark that is a hash or a number.

use serde_json::Value;

use crate::{
    cluster::Cluster,
    model::{
        Kind, ObjectExt, Stub, check_label_value,
        marks::{APPLY_SET, APPLY_SET_ID, Application, KAPP},
    },
};

/// The application's name and namespace, if the user may read the object that has them. It is
/// sought in `namespace` and then anywhere. Tanka stores its environments' names nowhere.
pub async fn look_up(
    cluster: &Cluster,
    mark: &Application,
    namespace: &str,
) -> Option<(String, String)> {
    for namespace in [namespace, ""] {
        let found = match mark.tool {
            KAPP => kapp_app(cluster, &mark.name, namespace).await,
            APPLY_SET => apply_set_parent(cluster, &mark.name, namespace).await,
            _ => None,
        };
        if found.is_some() || namespace.is_empty() {
            return found;
        }
    }
    None
}

/// kapp keeps each app in a ConfigMap of its name, with the number in `data.spec`.
async fn kapp_app(cluster: &Cluster, number: &str, namespace: &str) -> Option<(String, String)> {
    let name = |app: Value| {
        let spec: Value = serde_json::from_str(app.text("/data/spec")).ok()?;
        let name = app.name().trim_end_matches(".apps.k14s.io");
        (spec["labelValue"] == number).then(|| (name.to_owned(), app.namespace().to_owned()))
    };
    let config_maps = Kind::ConfigMap.resource();
    let apps = cluster.list_mapped(config_maps, namespace, "kapp.k14s.io/is-app", name);
    apps.await.ok()?.pop()
}

async fn apply_set_parent(
    cluster: &Cluster,
    id: &str,
    namespace: &str,
) -> Option<(String, String)> {
    check_label_value(id).ok()?;
    let selector = format!("{APPLY_SET_ID}={id}");
    for kind in [Kind::Secret, Kind::ConfigMap] {
        let name = |Stub { metadata }| Some((metadata.name, metadata.namespace));
        let parents = cluster.list_mapped(kind.resource(), namespace, &selector, name);
        if let Some(parent) = parents.await.unwrap_or_default().pop() {
            return Some(parent);
        }
    }
    None
}

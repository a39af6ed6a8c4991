//! Finds, merges and reads kubeconfig files.

use std::{
    env, fs, io,
    path::{self, Path, PathBuf},
};

use kube::config::{AuthInfo, Cluster};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use super::{Connection, Profile, variable};
use crate::model::ObjectExt;

/// The fields of a cluster or a user that name a file.
const FILES: [&str; 4] = [
    "/certificate-authority",
    "/client-certificate",
    "/client-key",
    "/tokenFile",
];

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// A file's path and one of its documents.
type File = (PathBuf, Value);

pub(super) fn load(connection: &Connection) -> Result<Profile, String> {
    let paths = paths(connection);
    let is_in_pod = variable("KUBERNETES_SERVICE_HOST").is_some();
    let is_default = connection.kubeconfig.is_none() && variable("KUBECONFIG").is_none();
    let mut files = Vec::new();
    for path in &paths {
        match fs::read(path) {
            Ok(bytes) => files.extend(parse(path, &bytes)?),
            Err(error)
                if error.kind() == io::ErrorKind::NotFound && connection.kubeconfig.is_none() => {}
            // A Pod that runs as an arbitrary user may not look into its image's home.
            Err(_) if is_in_pod && is_default => {}
            Err(error) => return Err(format!("cannot read {}: {error}", path.display())),
        }
    }
    let current = files.iter().map(|(_, file)| file.text("/current-context"));
    let mut names = connection.context.as_deref().into_iter().chain(current);
    match names.find(|name| !name.is_empty()) {
        Some(name) => Ok(Profile {
            kubeconfig_flag: connection.kubeconfig.clone(),
            ..choose(&files, name)?
        }),
        None if is_in_pod => {
            let mut config = kube::Config::incluster().map_err(|error| error.to_string())?;
            config.default_namespace = pod_namespace().unwrap_or(config.default_namespace);
            Ok(Profile::in_pod(config))
        }
        None if files.is_empty() => {
            let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
            Err(format!("there is none in {:?}", paths.join(":")))
        }
        None => Err("it has no current-context".into()),
    }
}

fn paths(connection: &Connection) -> Vec<PathBuf> {
    let listed = env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    match (&connection.kubeconfig, listed) {
        (Some(path), _) => vec![path.clone()],
        (None, Some(list)) => env::split_paths(&list).collect(),
        (None, None) => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    }
}

fn parse(path: &Path, bytes: &[u8]) -> Result<Vec<File>, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
    let documents = serde_saphyr::from_multiple_with_options::<Value>(&text, options).ok();
    let documents = documents.filter(|all| all.iter().all(|one| one.is_object() || one.is_null()));
    let documents = documents.ok_or_else(|| malformed(path))?.into_iter();
    Ok(documents
        .map(|document| (path.to_owned(), document))
        .collect())
}

/// The parser's own message would quote the file, which holds credentials.
fn malformed(path: &Path) -> String {
    format!(
        "{} is malformed, and `kubectl config view` shows where",
        path.display()
    )
}

fn choose(files: &[File], name: &str) -> Result<Profile, String> {
    let context: Value =
        entry(files, "context", name)?.ok_or(format!("it has no context {name:?}"))?;
    let cluster = context.text("/cluster");
    let absent = format!("it has no cluster {cluster:?}, which the context {name:?} names");
    let cluster: Cluster = entry(files, "cluster", cluster)?.ok_or(absent)?;
    let mut user = entry(files, "user", context.text("/user"))?.unwrap_or_default();
    if !is_encrypted(&cluster) {
        user = without_credentials(user);
    }
    let namespace = context["namespace"].as_str().map(str::to_owned);
    Ok(Profile {
        name: name.to_owned(),
        namespace: namespace.or_else(pod_namespace).unwrap_or("default".into()),
        cluster,
        user,
        is_in_pod: false,
        kubeconfig_flag: None,
    })
}

fn is_encrypted(cluster: &Cluster) -> bool {
    let server = cluster.server.as_deref().unwrap_or_default();
    server.to_ascii_lowercase().starts_with("https://")
}

/// As kubectl does for an `http://` server, such as `kubectl proxy`.
fn without_credentials(user: AuthInfo) -> AuthInfo {
    AuthInfo {
        impersonate: user.impersonate,
        impersonate_uid: user.impersonate_uid,
        impersonate_groups: user.impersonate_groups,
        impersonate_user_extra: user.impersonate_user_extra,
        ..AuthInfo::default()
    }
}

/// The namespace of the Pod that this runs in. client-go knows a Pod by two variables and a token.
fn pod_namespace() -> Option<String> {
    let mount = Path::new(SERVICE_ACCOUNT);
    variable("KUBERNETES_SERVICE_HOST")?;
    variable("KUBERNETES_SERVICE_PORT")?;
    if !mount.join("token").is_file() {
        return None;
    }
    let name = variable("POD_NAMESPACE").or(fs::read_to_string(mount.join("namespace")).ok())?;
    Some(name.trim().to_owned()).filter(|name| !name.is_empty())
}

/// The first file's entry of that name, whole. Its paths are relative to that file.
fn entry<T: DeserializeOwned>(files: &[File], noun: &str, name: &str) -> Result<Option<T>, String> {
    let found = files.iter().find_map(|(path, file)| {
        let mut entries = file.items(&format!("/{noun}s")).iter();
        let entry = entries.find(|entry| tidy(&entry["name"]) == name)?;
        Some((path, tidy(&entry[noun])))
    });
    let Some((path, mut entry)) = found.filter(|(_, entry)| !entry.is_null()) else {
        return Ok(None);
    };
    // A bare command is looked up on the PATH.
    let plugin = entry
        .text("/exec/command")
        .contains('/')
        .then_some("/exec/command");
    for pointer in FILES.into_iter().chain(plugin) {
        if let Some(Value::String(file)) = entry.pointer_mut(pointer)
            && let Ok(absolute) = path::absolute(path.with_file_name("").join(&*file))
        {
            *file = absolute.to_string_lossy().into_owned();
        }
    }
    serde_json::from_value(entry)
        .map(Some)
        .map_err(|_| malformed(path))
}

/// Go does not tell an empty field from an absent one. No field is a number, but in an extension.
fn tidy(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let set = fields
                .iter()
                .filter(|(_, field)| !field.is_null() && *field != "");
            let tidied = set.map(|(key, field)| match key.as_str() {
                "extensions" => (key.clone(), field.clone()),
                _ => (key.clone(), tidy(field)),
            });
            Value::Object(tidied.collect())
        }
        Value::Array(items) => items.iter().map(tidy).collect(),
        Value::Number(number) => number.to_string().into(),
        other => other.clone(),
    }
}

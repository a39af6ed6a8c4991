//! Get and write one object of any kind. A namespace is ignored for a cluster-scoped kind.

use http::Method;
use serde_json::{Value, json};

use super::{
    ApiError, Cluster, Reply, Shape,
    shape::JSON,
    transport::Call,
    url::{field_equals, url},
};
use crate::model::{ObjectExt, Resource, scrub};

/// Who writes, and whether for real.
#[derive(Clone, Copy, Debug)]
pub struct Write<'a> {
    pub manager: &'a str,
    pub dry_run: bool,
    is_strict: bool,
}

impl<'a> Write<'a> {
    pub fn by(manager: &'a str) -> Self {
        Self {
            manager,
            dry_run: false,
            is_strict: false,
        }
    }

    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// An unknown field is an error.
    pub fn strict(self) -> Self {
        Self {
            is_strict: true,
            ..self
        }
    }

    fn query(self) -> Vec<(&'a str, &'a str)> {
        let mut query = vec![("fieldManager", self.manager)];
        query.extend(self.dry_run.then_some(("dryRun", "All")));
        query.extend(self.is_strict.then_some(("fieldValidation", "Strict")));
        query
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Patch<'a> {
    Merge(&'a Value),
    Json(&'a Value),
}

/// What becomes of a deleted object's descendants.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub enum Propagation {
    Background,
    Orphan,
}

impl Cluster {
    /// Reads any path, such as `/version`.
    pub async fn get_path(&self, path: String, accept: &str) -> Result<Reply, ApiError> {
        self.send(Call {
            method: Method::GET,
            path,
            accept,
            body: None,
            secret: None,
        })
        .await
    }

    /// `None` if the object does not exist.
    pub async fn get<T: Shape>(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        let reply = self.get_reply::<T>(resource, namespace, name).await?;
        reply.map(|reply| object_in(&reply, resource)).transpose()
    }

    /// Like [`Self::get`], unparsed and with the server's clock.
    pub async fn get_reply<T: Shape>(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Reply>, ApiError> {
        match self
            .get_path(url(resource, namespace, Some(name), &[]), T::ACCEPT_ONE)
            .await
        {
            Err(error) if error.is_not_found() => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// The states that one object went through after `resource_version`, oldest first. The last
    /// one of a deleted object is how it ended. Takes a second.
    pub async fn history(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
        resource_version: &str,
    ) -> Result<Vec<Value>, ApiError> {
        let selector = field_equals("metadata.name", name);
        let query = [
            ("watch", "true"),
            ("timeoutSeconds", "1"),
            ("fieldSelector", &selector),
            ("resourceVersion", resource_version),
        ];
        let reply = self
            .get_path(url(resource, namespace, None, &query), JSON)
            .await?;
        let events = serde_json::Deserializer::from_slice(&reply.body).into_iter::<Value>();
        let changes = events
            .map_while(Result::ok)
            .filter(|event| event.text("/type") != "ERROR");
        Ok(changes
            .filter_map(|mut event| event.take_out(&["object"]))
            .collect())
    }

    /// Server-side apply with strict field validation, forcing conflicts.
    pub async fn apply<T: Shape>(
        &self,
        resource: &Resource,
        object: &Value,
        write: Write<'_>,
    ) -> Result<T, ApiError> {
        let mut query = write.strict().query();
        query.push(("force", "true"));
        let path = url(resource, object.namespace(), Some(object.name()), &query);
        self.write(
            resource,
            Method::PATCH,
            path,
            "application/apply-patch+yaml",
            object,
        )
        .await
    }

    /// A retry after a lost reply reports a conflict with the object that it made itself. Each caller
    /// answers a conflict by reading the object, and asking whose it is.
    pub async fn create<T: Shape>(
        &self,
        resource: &Resource,
        object: &Value,
        write: Write<'_>,
    ) -> Result<T, ApiError> {
        let path = url(resource, object.namespace(), None, &write.query());
        self.write(resource, Method::POST, path, JSON, object).await
    }

    /// Replaces an object, provided that its `resourceVersion` is still the stored one.
    pub async fn replace<T: Shape>(
        &self,
        resource: &Resource,
        object: &Value,
        write: Write<'_>,
    ) -> Result<T, ApiError> {
        let path = url(
            resource,
            object.namespace(),
            Some(object.name()),
            &write.query(),
        );
        self.write(resource, Method::PUT, path, JSON, object).await
    }

    pub async fn patch<T: Shape>(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
        patch: Patch<'_>,
        write: Write<'_>,
    ) -> Result<T, ApiError> {
        let (content_type, content) = match patch {
            Patch::Merge(content) => ("application/merge-patch+json", content),
            Patch::Json(content) => ("application/json-patch+json", content),
        };
        let path = url(resource, namespace, Some(name), &write.query());
        self.write(resource, Method::PATCH, path, content_type, content)
            .await
    }

    /// Deletes an object if it meets `preconditions` (`uid`, `resourceVersion`). True if it is known
    /// to be gone, which includes being absent already; false if it may still be terminating.
    pub async fn delete(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
        preconditions: Value,
        propagation: Propagation,
    ) -> Result<bool, ApiError> {
        let options = json!({"preconditions": preconditions, "propagationPolicy": propagation});
        let path = url(resource, namespace, Some(name), &[]);
        match self
            .write::<Value>(resource, Method::DELETE, path, JSON, &options)
            .await
        {
            Ok(reply) => Ok(reply.text("/kind") == "Status"),
            Err(error) if error.is_not_found() => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// The dry run of a delete.
    pub async fn try_delete(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<(), ApiError> {
        let path = url(resource, namespace, Some(name), &[("dryRun", "All")]);
        let options = json!({"dryRun": ["All"], "propagationPolicy": Propagation::Background});
        let tried = self.write::<Value>(resource, Method::DELETE, path, JSON, &options);
        tried.await.map(drop)
    }

    async fn write<T: Shape>(
        &self,
        resource: &Resource,
        method: Method,
        path: String,
        content_type: &str,
        content: &Value,
    ) -> Result<T, ApiError> {
        let body = Some((content_type, as_json_and_yaml(content).into()));
        let secret = resource.kind.is_secret().then_some(content);
        secret.into_iter().for_each(scrub::learn);
        let call = Call {
            method,
            path,
            accept: T::ACCEPT_ONE,
            body,
            secret,
        };
        object_in(&self.send(call).await?, resource)
    }
}

fn object_in<T: Shape>(reply: &Reply, resource: &Resource) -> Result<T, ApiError> {
    let object: T = reply.parse()?;
    if resource.kind.is_secret() {
        object.learn();
    }
    Ok(object)
}

/// The server reads an apply's body as YAML, which folds or refuses characters that JSON leaves raw.
fn as_json_and_yaml(content: &Value) -> String {
    let text = content.to_string();
    if text.is_ascii() && !text.contains('\x7f') {
        return text;
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                escaped += &format!("\\u{:04x}", u32::from(c));
            }
            c => escaped.push(c),
        }
    }
    escaped
}

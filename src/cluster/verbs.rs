//! Get, list and write any kind. A namespace is ignored for a cluster-scoped kind, and an empty
//! one lists a namespaced kind across all namespaces.

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{ApiError, Cluster, Reply, transport::Call};
use crate::model::{ObjectExt, Packed, Resource, Stub, scrub};

const JSON: &str = "application/json";
pub(super) const PAGE_SIZE: usize = 500;
/// A list of everyone's objects starts small, since each may be a megabyte.
const FIRST_UNSELECTED_PAGE: usize = 100;
/// Later pages are sized to about this many bytes.
const PAGE_BYTES: usize = 3 << 20;
/// How often a list starts again because its `continue` token has expired.
const RESTARTS: usize = 5;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// How much of an object to read: all of it ([`Value`]) or its metadata ([`Stub`]).
pub trait Shape: DeserializeOwned + Clone {
    const ACCEPT_ONE: &str = JSON;
    const ACCEPT_LIST: &str = JSON;

    fn own_name(&self) -> &str;

    /// Fills in what a list leaves out of its items.
    fn complete(&mut self, _resource: &Resource) {}

    /// Notes the values of a Secret, so that no message shows them.
    fn learn(&self) {}
}

impl Shape for Value {
    fn learn(&self) {
        scrub::learn(self);
    }

    fn own_name(&self) -> &str {
        self.name()
    }

    fn complete(&mut self, resource: &Resource) {
        self.put(&["apiVersion"], resource.api_version.as_str());
        self.put(&["kind"], resource.kind.kind.as_str());
    }
}

impl Shape for Packed {
    fn learn(&self) {
        scrub::learn(&self.open());
    }

    fn own_name(&self) -> &str {
        self.head().name()
    }

    fn complete(&mut self, resource: &Resource) {
        if self.head().text("/kind").is_empty() {
            self.edit(|object| object.complete(resource));
        }
    }
}

impl Shape for Stub {
    const ACCEPT_ONE: &str =
        "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
    const ACCEPT_LIST: &str =
        "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

    fn own_name(&self) -> &str {
        &self.metadata.name
    }
}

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

/// The selector of a list.
#[derive(Clone, Copy)]
pub(super) enum Select<'a> {
    Labels(&'a str),
    Fields(&'a str),
}

#[derive(Deserialize)]
struct List<T> {
    items: Option<Vec<T>>,
    #[serde(default)]
    metadata: ListMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    r#continue: String,
    remaining_item_count: Option<usize>,
}

pub(super) struct Page<T> {
    pub items: Vec<T>,
    /// Empty on the last page.
    pub next: String,
    remaining: Option<usize>,
    bytes: usize,
}

impl<T> Page<T> {
    /// How many objects follow. The server does not count those of a selector.
    pub fn remaining(&self) -> Option<usize> {
        self.remaining.or(self.next.is_empty().then_some(0))
    }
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

    /// Every object that matches a label selector, which may be empty.
    pub async fn list<T: Shape>(
        &self,
        resource: &Resource,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<T>, ApiError> {
        self.list_mapped(resource, namespace, selector, Some).await
    }

    /// Like [`Self::list`], holding only what `keep` returns from each page. If the list has to start
    /// again, `keep` sees objects twice, and what it returned the first time is dropped.
    pub async fn list_mapped<T: Shape, U>(
        &self,
        resource: &Resource,
        namespace: &str,
        selector: &str,
        keep: impl FnMut(T) -> Option<U>,
    ) -> Result<Vec<U>, ApiError> {
        self.list_pages(resource, namespace, Select::Labels(selector), keep)
            .await
    }

    pub(super) async fn list_pages<T: Shape, U>(
        &self,
        resource: &Resource,
        namespace: &str,
        selector: Select<'_>,
        mut keep: impl FnMut(T) -> Option<U>,
    ) -> Result<Vec<U>, ApiError> {
        let mut kept = Vec::new();
        let mut next = String::new();
        let mut restarts = 0;
        let mut limit = match selector {
            Select::Labels("") => FIRST_UNSELECTED_PAGE,
            _ => PAGE_SIZE,
        };
        loop {
            let page = match self.page(resource, namespace, selector, limit, &next).await {
                Err(error) if error.is_expired() && restarts < RESTARTS => {
                    kept.clear();
                    next.clear();
                    restarts += 1;
                    continue;
                }
                page => page?,
            };
            limit = (PAGE_BYTES * page.items.len() / page.bytes.max(1)).clamp(10, PAGE_SIZE);
            kept.extend(page.items.into_iter().filter_map(&mut keep));
            next = page.next;
            if next.is_empty() {
                return Ok(kept);
            }
        }
    }

    pub(super) async fn page<T: Shape>(
        &self,
        resource: &Resource,
        namespace: &str,
        selector: Select<'_>,
        limit: usize,
        next: &str,
    ) -> Result<Page<T>, ApiError> {
        let limit = limit.to_string();
        let query = [
            ("limit", &*limit),
            match selector {
                Select::Labels(text) => ("labelSelector", text),
                Select::Fields(text) => ("fieldSelector", text),
            },
            ("continue", next),
        ];
        let path = url(resource, namespace, None, &query);
        let reply = self.get_path(path, T::ACCEPT_LIST).await?;
        let list: List<T> = reply.parse()?;
        let mut items = list.items.unwrap_or_default();
        items.iter_mut().for_each(|item| item.complete(resource));
        if resource.kind.is_secret() {
            items.iter().for_each(T::learn);
        }
        Ok(Page {
            items,
            next: list.metadata.r#continue,
            remaining: list.metadata.remaining_item_count,
            bytes: reply.body.len(),
        })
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
        let options = json!({"dryRun": ["All"]});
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

/// One term of a field selector, in which `value` stays text.
pub(super) fn field_equals(field: &str, value: &str) -> String {
    let value = value
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=");
    format!("{field}={value}")
}

/// Parameters with an empty value are left out.
pub(super) fn url(
    resource: &Resource,
    namespace: &str,
    name: Option<&str>,
    query: &[(&str, &str)],
) -> String {
    let mut segments = vec![if resource.kind.group.is_empty() {
        "api"
    } else {
        "apis"
    }];
    segments.extend(resource.api_version.splitn(2, '/'));
    if resource.namespaced && !namespace.is_empty() {
        segments.extend(["namespaces", namespace]);
    }
    segments.push(&resource.plural);
    segments.extend(name);
    let mut url = String::new();
    for segment in segments {
        url.push('/');
        url.extend(utf8_percent_encode(segment, ESCAPED));
    }
    let mut separator = '?';
    for (key, value) in query.iter().filter(|(_, value)| !value.is_empty()) {
        url.push(std::mem::replace(&mut separator, '&'));
        url.extend([key, "="]);
        url.extend(utf8_percent_encode(value, ESCAPED));
    }
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_selectors_stay_text_in_a_url() {
        let roles = Resource::new("rbac.authorization.k8s.io/v1", "Role", "roles", true);
        assert_eq!(
            url(
                &roles,
                "a",
                Some("x:y/../z?w#"),
                &[("labelSelector", "k=v&x"), ("continue", ""), ("limit", "5")]
            ),
            "/apis/rbac.authorization.k8s.io/v1/namespaces/a/roles/x%3Ay%2F..%2Fz%3Fw%23?labelSelector=k%3Dv%26x&limit=5"
        );
        assert_eq!(
            url(&Resource::namespaces(), "ignored", None, &[]),
            "/api/v1/namespaces"
        );
    }
}

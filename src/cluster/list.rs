//! Lists, a page at a time. An empty namespace lists a namespaced kind across all namespaces.

use serde::Deserialize;

use super::{ApiError, Cluster, Shape, url::url};
use crate::model::Resource;

pub(super) const PAGE_SIZE: usize = 500;
/// A list of everyone's objects starts small, since each may be a megabyte.
const FIRST_UNSELECTED_PAGE: usize = 100;
/// Later pages are sized to about this many bytes.
const PAGE_BYTES: usize = 3 << 20;
/// How often a list starts again because its `continue` token has expired.
const RESTARTS: usize = 5;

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
}

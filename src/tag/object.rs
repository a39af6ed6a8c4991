use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Map, Text, helm_storage, json};
use crate::model::{links::Linked, marks::Marks};

/// The parts of an object that the decision reads, borrowed from its JSON.
#[derive(Debug, Default, Deserialize)]
pub struct Object<'a> {
    #[serde(borrow)]
    pub(super) metadata: Option<Metadata<'a>>,
    /// Its first level is read in the same pass, which saves scanning it again.
    #[serde(borrow, default, deserialize_with = "json::map_or_nothing")]
    pub(super) spec: Option<Map<'a>>,
    /// A PodTemplate has no spec.
    #[serde(borrow)]
    pub(super) template: Option<&'a RawValue>,
    /// Read only in Helm's storage.
    #[serde(borrow)]
    pub(super) data: Option<&'a RawValue>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    #[serde(borrow)]
    uid: Option<Text<'a>>,
    #[serde(borrow)]
    labels: Option<Map<'a>>,
    #[serde(borrow)]
    annotations: Option<Map<'a>>,
    #[serde(borrow)]
    owner_references: Option<Vec<OwnerReference<'a>>>,
    #[serde(borrow)]
    managed_fields: Option<Vec<ManagedFieldsEntry<'a>>>,
}

/// Its fields are half of an object's text, and are passed over once.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct ManagedFieldsEntry<'a> {
    manager: Option<Text<'a>>,
    subresource: Option<Text<'a>>,
    pub api_version: Option<Text<'a>>,
}

impl ManagedFieldsEntry<'_> {
    /// `None` if it wrote a subresource.
    pub fn manager(&self) -> Option<&str> {
        let is_main = self.subresource.as_deref().is_none_or(str::is_empty);
        self.manager.as_deref().filter(|_| is_main)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference<'a> {
    #[serde(borrow)]
    pub api_version: Text<'a>,
    #[serde(borrow)]
    pub kind: Text<'a>,
    #[serde(borrow)]
    pub name: Text<'a>,
    #[serde(borrow)]
    pub uid: Text<'a>,
    controller: Option<bool>,
}

impl<'a> Object<'a> {
    /// Empty while the name is still to be generated.
    pub fn name(&self) -> &str {
        let name = self.metadata.as_ref().and_then(|own| own.name.as_deref());
        name.unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        let uid = self.metadata.as_ref().and_then(|own| own.uid.as_deref());
        uid.unwrap_or_default()
    }

    pub fn labels(&self) -> Option<&Map<'a>> {
        self.metadata.as_ref()?.labels.as_ref()
    }

    pub fn label(&self, key: &str) -> Option<Text<'a>> {
        self.labels()?.text(key)
    }

    pub fn annotation(&self, key: &str) -> Option<Text<'a>> {
        self.metadata.as_ref()?.annotations.as_ref()?.text(key)
    }

    pub(super) fn managed_fields(&self) -> &[ManagedFieldsEntry<'a>] {
        let metadata = self.metadata.as_ref();
        (metadata.and_then(|own| own.managed_fields.as_deref())).unwrap_or_default()
    }

    pub fn controller(&self) -> Option<&OwnerReference<'a>> {
        (self.owners().iter()).find(|owner| owner.controller == Some(true))
    }

    pub fn owners(&self) -> &[OwnerReference<'a>] {
        let metadata = self.metadata.as_ref();
        (metadata.and_then(|own| own.owner_references.as_deref())).unwrap_or_default()
    }

    /// The namespace of the PersistentVolumeClaim that a volume names by UID, and a reference to it.
    pub fn volume_claim(&self) -> Option<(Text<'a>, OwnerReference<'a>)> {
        let named = self.spec.as_ref()?.map("claimRef")?;
        let reference = OwnerReference {
            api_version: Text("v1".into()),
            kind: Text("PersistentVolumeClaim".into()),
            name: named.text("name")?,
            uid: named.text("uid")?,
            controller: None,
        };
        Some((named.text("namespace")?, reference))
    }
}

impl Marks for Object<'_> {
    fn name(&self) -> &str {
        self.name()
    }

    fn label(&self, key: &str) -> Option<Cow<'_, str>> {
        self.label(key).map(|text| text.0)
    }

    fn annotation(&self, key: &str) -> Option<Cow<'_, str>> {
        self.annotation(key).map(|text| text.0)
    }

    fn label_keys(&self) -> impl Iterator<Item = &str> {
        let entries = self.labels().into_iter().flat_map(Map::entries);
        entries.map(|(key, _)| key)
    }

    fn managers(&self) -> impl Iterator<Item = Cow<'_, str>> {
        (self.managed_fields().iter()).filter_map(|entry| entry.manager().map(Cow::from))
    }

    fn release_namespace(&self, is_secret: bool) -> Option<String> {
        helm_storage::release_namespace(&Map::of(self.data?)?.text("release")?, is_secret)
    }
}

impl Linked for Object<'_> {
    fn name(&self) -> &str {
        self.name()
    }

    fn label(&self, key: &str) -> Option<Cow<'_, str>> {
        Marks::label(self, key)
    }

    fn annotation(&self, key: &str) -> Option<Cow<'_, str>> {
        Marks::annotation(self, key)
    }

    fn field(&self, path: &str) -> Option<Cow<'_, str>> {
        let mut steps = path.strip_prefix("spec.")?.split('.');
        let first = self.spec.as_ref()?.get(steps.next()?)?;
        let value = steps.try_fold(first, |value, step| Map::of(value)?.get(step))?;
        Some(Text::of(value)?.0)
    }
}

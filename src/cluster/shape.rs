//! How much of an object a request asks for.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::{ObjectExt, Packed, Resource, Stub, scrub};

pub(super) const JSON: &str = "application/json";

/// All of it ([`Value`]) or its metadata ([`Stub`]).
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

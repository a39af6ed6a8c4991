//! Where the label goes. Every edit touches labels only, at the deepest parent that is there.

use std::collections::HashMap;

use json_patch::{
    AddOperation, PatchOperation, RemoveOperation,
    jsonptr::{Pointer, PointerBuf},
};
use serde_json::{Value, json};

use super::{
    Decision, Object, Source, Tag, Warning,
    templates::{Access, Template},
};
use crate::model::InstanceId;

const RESTORE_LABEL: &str = "velero.io/restore-name";
const METADATA: &Pointer = Pointer::from_static("/metadata");

pub(super) struct Edits<'k> {
    key: &'k str,
    pub patch: Vec<PatchOperation>,
    pub warnings: Vec<Warning>,
}

/// Whether a new object's templates are ours to write. An owner compares them with its own, and a
/// restored workload has to match its restored children.
pub(super) fn templates_are_writable(object: &Object) -> bool {
    object.controller().is_none() && object.label(RESTORE_LABEL).is_none()
}

impl<'k> Edits<'k> {
    pub fn new(key: &'k str) -> Self {
        Self {
            key,
            patch: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn finish(self, id: InstanceId, source: Source) -> Decision {
        Decision::Tag(Tag {
            id,
            source,
            edits: self.patch,
            warnings: self.warnings,
        })
    }

    /// Labels the object itself, with a warning if it came with another ID.
    pub fn label(&mut self, object: &Object, id: &InstanceId) {
        match object.label(self.key) {
            Some(own) if &*own == id.as_str() => return,
            Some(own) => self.warnings.push(Warning::Replaced {
                was: own.to_string(),
                id: id.clone(),
            }),
            None => {}
        }
        self.label_quietly(object, id);
    }

    pub fn label_quietly(&mut self, object: &Object, id: &InstanceId) {
        let present = (object.metadata.is_some(), object.labels().is_some());
        self.set(METADATA, present, id.as_str());
    }

    pub fn label_quietly_unless_held(&mut self, object: &Object, id: &InstanceId) {
        if object.label(self.key).as_deref() != Some(id.as_str()) {
            self.label_quietly(object, id);
        }
    }

    /// Takes the label off a new object, and off those of its templates that hold the same ID.
    pub fn unlabel(&mut self, object: &Object, templates: &[Template]) {
        let own = object.label(self.key);
        for template in templates.iter().filter(|_| templates_are_writable(object)) {
            if template.id.as_deref() == own.as_deref() && template.selector.admits(None) {
                self.unset_template(template, Some(template));
            }
        }
        let labels = METADATA.with_trailing_token("labels");
        self.remove(labels.with_trailing_token(self.key));
    }

    /// Replaces all of the object's labels. With `None`, Kubernetes defaults them.
    pub fn replace_labels(&mut self, labels: Option<Value>) {
        let path = METADATA.with_trailing_token("labels");
        match labels {
            Some(labels) => self.add(path, labels),
            None => self.remove(path),
        }
    }

    /// Gives a new object's template the ID. Returns whether it then holds it.
    pub fn label_template(&mut self, template: &Template, id: &InstanceId) -> bool {
        if template.id.as_deref() == Some(id.as_str()) {
            return true;
        }
        if template.access != Access::Open || !self.selector_admits(template, Some(id.as_str())) {
            return false;
        }
        if let Some(own) = &template.id {
            self.warnings.push(Warning::TemplateReplaced {
                at: template.pointer.to_string(),
                was: own.to_string(),
                id: id.clone(),
            });
        }
        self.set_template(template, id.as_str());
        true
    }

    /// Gives each template the stored one's value, or its lack of one: any change restarts Pods.
    pub fn keep_templates(&mut self, templates: &[Template], stored: &[Template]) {
        let stored = Stored::new(stored);
        for template in templates {
            let before = stored.counterpart(template);
            let wanted = before.and_then(|before| before.id.as_deref());
            if template.id.as_deref() == wanted
                || template.access == Access::Closed
                || !self.selector_admits(template, wanted)
            {
                continue;
            }
            if template.id.is_some() {
                let at = template.pointer.to_string();
                self.warnings.push(Warning::TemplateKept { at });
            }
            match wanted {
                Some(id) => self.set_template(template, id),
                None => self.unset_template(template, before),
            }
        }
    }

    fn selector_admits(&mut self, template: &Template, value: Option<&str>) -> bool {
        let admits = template.selector.admits(value);
        if !admits {
            self.warnings.push(Warning::Selector {
                at: template.pointer.to_string(),
                key: self.key.to_owned(),
            });
        }
        admits
    }

    pub fn set_template(&mut self, template: &Template, id: &str) {
        let present = (template.metadata.is_some(), template.labels.is_some());
        self.set(&template.pointer, present, id);
    }

    /// Also removes the parents that only the label needed: in a custom resource, an empty map
    /// where there was none is a change.
    pub fn unset_template(&mut self, template: &Template, before: Option<&Template>) {
        let holds_one = |map: &Option<super::Map>| map.as_ref().is_some_and(|map| map.len() == 1);
        let labels_go = holds_one(&template.labels) && before.is_none_or(|b| b.labels.is_none());
        let metadata_goes = labels_go
            && holds_one(&template.metadata)
            && before.is_none_or(|before| before.metadata.is_none());
        let mut path = template.pointer.clone();
        if !metadata_goes {
            path.push_back("labels");
        }
        if !labels_go {
            path.push_back(self.key);
        }
        self.remove(path);
    }

    /// `present`: whether the metadata is there, and whether its labels are.
    fn set(&mut self, metadata: &Pointer, present: (bool, bool), id: &str) {
        let mut path = metadata.to_buf();
        let value = match present {
            (false, _) => json!({ "labels": { self.key: id } }),
            (true, false) => {
                path.push_back("labels");
                json!({ self.key: id })
            }
            (true, true) => {
                path.push_back("labels");
                path.push_back(self.key);
                id.into()
            }
        };
        self.add(path, value);
    }

    fn add(&mut self, path: PointerBuf, value: Value) {
        let operation = AddOperation { path, value };
        self.patch.push(PatchOperation::Add(operation));
    }

    fn remove(&mut self, path: PointerBuf) {
        let operation = RemoveOperation { path };
        self.patch.push(PatchOperation::Remove(operation));
    }
}

/// A stored object's templates, indexed so that a long list costs no more than its length.
pub(super) struct Stored<'t, 'a> {
    all: &'t [Template<'a>],
    by_pointer: HashMap<&'t str, &'t Template<'a>>,
}

impl<'t, 'a> Stored<'t, 'a> {
    pub fn new(all: &'t [Template<'a>]) -> Self {
        let by_pointer = all.iter().map(|own| (own.pointer.as_str(), own)).collect();
        Self { all, by_pointer }
    }

    /// The template at the same place. A new one follows the others of its list, else the first.
    pub fn counterpart(&self, template: &Template) -> Option<&'t Template<'a>> {
        let same = self.by_pointer.get(template.pointer.as_str()).copied();
        same.or_else(|| {
            let first_of_list = self.all.partition_point(|own| own.path < template.path);
            let sibling = self.all.get(first_of_list);
            (sibling.filter(|own| own.path == template.path)).or(self.all.first())
        })
    }
}

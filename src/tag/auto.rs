//! Auto mode: what an object's marks say about the ID that it holds. `model::marks` has the table.

use crate::model::{
    GroupKind, InstanceId, Metadata, Settings,
    marks::{self, Application, Evidence, HELM_NAMESPACE, HELM_RELEASE, Marks, Rank},
    names::{AUTO_LABEL, RECORD_ANNOTATION},
};

/// An object as the rules read it, in a review or as stored.
pub(super) struct Subject<'a, M> {
    pub kind: (&'a str, &'a str),
    /// Empty at cluster scope.
    pub namespace: &'a str,
    pub object: &'a M,
    pub settings: &'a Settings,
}

impl<'a> Subject<'a, Metadata> {
    pub fn stored(kind: &'a GroupKind, object: &'a Metadata, settings: &'a Settings) -> Self {
        Self {
            kind: kind.pair(),
            namespace: &object.namespace,
            object,
            settings,
        }
    }
}

impl<M: Marks> Subject<'_, M> {
    /// The best mark that gives an ID.
    pub fn application(&self) -> Option<Application> {
        let found = marks::application(self.kind, self.namespace, self.object, self.settings);
        found.filter(|_| !self.is_opted_out_namespace())
    }

    pub fn is_opted_out_namespace(&self) -> bool {
        self.kind == ("", "Namespace") && self.object.label(AUTO_LABEL).as_deref() == Some("false")
    }

    pub fn is_derived(&self, id: &InstanceId) -> bool {
        !self.has_a_record() && (id.is_fallback() || !self.marks_giving(id).is_empty())
    }

    pub fn is_copied(&self, id: &InstanceId) -> bool {
        let marks = self.marks_giving(id);
        !marks.is_empty() && marks.iter().all(|own| own.evidence == Evidence::Copy)
    }

    pub fn is_provisional(&self, id: &InstanceId) -> bool {
        let is_weak =
            |best: Application| best.rank == Rank::Weakest && best.id.as_ref() == Some(id);
        !self.has_a_record() && (id.is_fallback() || self.application().is_some_and(is_weak))
    }

    fn has_a_record(&self) -> bool {
        self.object.annotation(RECORD_ANNOTATION).is_some()
    }

    fn marks_giving(&self, id: &InstanceId) -> Vec<Application> {
        let mut all = marks::applications(self.kind, self.namespace, self.object, self.settings);
        all.retain(|own| own.id.as_ref() == Some(id));
        all
    }
}

/// The namespace that a cluster-scoped object's marks name, if they give an ID. It may be empty.
pub fn marked_namespace(
    kind: &GroupKind,
    object: &Metadata,
    settings: &Settings,
) -> Option<String> {
    let subject = Subject {
        namespace: "",
        ..Subject::stored(kind, object, settings)
    };
    subject.application().map(|marked| marked.namespace)
}

/// Whether an ID is the fallback's, or what any of the object's marks gives, stale and copied ones
/// included. Any other was given by a person, a record or a relative.
pub fn is_derived(
    id: &InstanceId,
    kind: &GroupKind,
    object: &Metadata,
    settings: &Settings,
) -> bool {
    Subject::stored(kind, object, settings).is_derived(id)
}

/// Whether an ID came along with marks that are seen to be a copy.
pub fn is_copied(
    id: &InstanceId,
    kind: &GroupKind,
    object: &Metadata,
    settings: &Settings,
) -> bool {
    Subject::stored(kind, object, settings).is_copied(id)
}

/// Whether an ID is the fallback's or the weakest mark's, and so gives way as if there were none.
pub fn is_provisional(
    id: &InstanceId,
    kind: &GroupKind,
    object: &Metadata,
    settings: &Settings,
) -> bool {
    Subject::stored(kind, object, settings).is_provisional(id)
}

/// The name and namespace of the Helm release that an object is marked with.
pub fn marked_release(object: &Metadata) -> Option<(&str, &str)> {
    (object.annotation(HELM_RELEASE)).zip(object.annotation(HELM_NAMESPACE))
}

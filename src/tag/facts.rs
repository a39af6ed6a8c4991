use super::{
    NamespaceMode, Object, OwnerId, Selector, Skip, Text, auto::Subject, pending_id, scope, sources,
};
use crate::model::{InstanceId, Resource, Settings, names};

/// The field manager of a dry run that asks whether the server may read an owner.
pub const PROBE_MANAGER: &str = "earmark-probe";

pub struct Facts<'a> {
    pub request: &'a Request<'a>,
    pub context: &'a Context,
}

/// What a write says about itself.
pub struct Request<'a> {
    /// Group and kind.
    pub kind: (&'a str, &'a str),
    /// Empty for a cluster-scoped object, a Namespace included.
    pub namespace: &'a str,
    /// Empty for the object itself.
    pub subresource: &'a str,
    pub object: &'a Object<'a>,
    /// The stored object. `None` makes this a create.
    pub old: Option<&'a Object<'a>>,
    pub control_plane: bool,
    /// `namespace:name` of the ServiceAccount that sent it.
    pub account: Option<&'a str>,
    /// The values of the user extra.
    pub identity_claims: &'a [Text<'a>],
    pub field_manager: &'a str,
}

/// What has to be looked up.
#[derive(Debug, Default)]
pub struct Context {
    pub namespace: NamespaceMode,
    /// The binding of the ServiceAccount that sent the request.
    pub account_binding: Option<String>,
    pub owner: Owner,
    /// Without a controller: the ID that all its owners hold. Looked up only if it could count.
    pub owners_id: Option<InstanceId>,
    /// The ID of the parent that a link names. Looked up only if it could count.
    pub linked_id: Option<InstanceId>,
}

/// The controller owner, the StatefulSet of a volume claim, or the claim of a volume.
#[derive(Clone, Debug, Default)]
pub enum Owner {
    /// There is none, or it could not be read.
    #[default]
    Unknown,
    /// The server may not read its kind.
    Forbidden,
    /// The reference names nothing that exists with that UID.
    Missing,
    Found {
        id: Option<OwnerId>,
        /// Of a custom resource that has no ID: what its marks would give in auto mode.
        marked: Option<OwnerId>,
        selector: Selector,
    },
}

impl Context {
    /// Whether the owner gives a new object its ID, so that no claim has a say.
    pub fn owner_decides(&self) -> bool {
        let mode = &self.namespace;
        (self.owner.id_in(mode)).is_some_and(|own| own.counts_in(mode) && !own.id.is_fallback())
    }
}

impl Owner {
    /// An owner as it was read.
    pub fn found(
        resource: &Resource,
        namespace: &str,
        owner: &Object,
        settings: &Settings,
    ) -> Self {
        let (kind, key) = (resource.kind.pair(), &settings.label_key);
        let mut id = OwnerId::of(owner.label(key).as_deref(), resource, settings);
        let mut marked = None;
        // `audit` leaves a custom resource without the label if that could restart its Pods.
        if resource.kind.is_custom() {
            let unguarded = |id| OwnerId {
                id,
                unguarded: true,
            };
            id = pending_id(owner).map(unguarded).or(id);
            let subject = Subject {
                kind,
                namespace: if resource.namespaced { namespace } else { "" },
                object: owner,
                settings,
            };
            if id.as_ref().is_none_or(|own| own.id.is_fallback()) {
                marked = sources::by_marks_alone(&subject).map(|(id, _)| unguarded(id));
            }
        }
        let selector = Selector::of_children(kind, owner, key);
        Self::Found {
            id,
            marked,
            selector,
        }
    }

    pub fn id_in(&self, mode: &NamespaceMode) -> Option<&OwnerId> {
        match self {
            Self::Found { id, marked, .. } => marked.as_ref().filter(|_| mode.auto).or(id.as_ref()),
            Self::Unknown | Self::Forbidden | Self::Missing => None,
        }
    }
}

impl<'a> Request<'a> {
    /// Why this write is left alone whatever its context.
    pub fn untouched(&self, settings: &Settings) -> Option<Skip> {
        let namespace = match self.kind {
            ("", "Namespace") => self.object.name(),
            _ => self.namespace,
        };
        // Anyone can write the annotation, so it counts only from a node.
        let is_mirror_pod = self.control_plane
            && self.kind == ("", "Pod")
            && scope::is_mirror_pod(self.object, self.object.controller().map(|own| &*own.kind));
        // An eviction, a token or a Scale is no stored object.
        let is_stand_in = !self.subresource.is_empty()
            && (self.old.is_none() || self.kind == ("autoscaling", "Scale"));
        if settings.is_exempt(namespace) {
            Some(Skip::ExemptNamespace)
        } else if scope::is_untouched(self.kind) || is_mirror_pod || is_stand_in {
            Some(Skip::UntouchedKind)
        } else if scope::is_ignored(self.kind, settings) {
            Some(Skip::IgnoredKind)
        } else {
            None
        }
    }

    /// The namespace that a cluster-scoped object's marks name, if they give an ID.
    pub fn marked_namespace(&self, settings: &Settings) -> Option<String> {
        let marked = self.subject(self.object, settings).application();
        marked.map(|marked| marked.namespace)
    }

    /// Whether this is an update after which the marks name another application, or the first.
    pub fn changes_marks(&self, settings: &Settings) -> bool {
        let id_of = |object| self.subject(object, settings).application()?.id;
        (self.old)
            .is_some_and(|old| self.subresource.is_empty() && id_of(old) != id_of(self.object))
    }

    pub(super) fn subject<'s>(
        &'s self,
        object: &'s Object<'a>,
        settings: &'s Settings,
    ) -> Subject<'s, Object<'a>> {
        Subject {
            kind: self.kind,
            namespace: self.namespace,
            object,
            settings,
        }
    }

    /// The instance that the field manager claims, as written.
    pub fn manager_claim(&self) -> Option<&str> {
        self.field_manager.strip_prefix(names::CLAIM_MANAGER_PREFIX)
    }
}

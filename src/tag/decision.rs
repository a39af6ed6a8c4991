//! What comes out. Each `name` feeds metrics and the audit annotation, so none may change.

use json_patch::PatchOperation;
use thiserror::Error;

use crate::model::{
    InstanceId,
    marks::{Rank, Tool},
};

#[derive(Debug, PartialEq)]
pub enum Decision {
    Skip(Skip),
    Tag(Tag),
    /// Removes a label that came along with copied marks.
    Untag(Vec<PatchOperation>),
    Refuse(Refusal),
}

impl Decision {
    /// What was decided, where the ID came from, and the reason for a skip, refusal or warning.
    pub fn names(&self) -> [&'static str; 3] {
        match self {
            Self::Skip(skip) => ["skipped", "none", skip.name()],
            Self::Untag(_) => ["untagged", "none", "copied-marks"],
            Self::Refuse(refusal) => ["refused", "none", refusal.name()],
            Self::Tag(tag) => [
                if tag.edits.is_empty() {
                    "unchanged"
                } else {
                    "tagged"
                },
                tag.source.name(),
                tag.warnings.first().map_or("none", Warning::name),
            ],
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Tag {
    pub id: InstanceId,
    pub source: Source,
    /// Empty if the object is right as it is.
    pub edits: Vec<PatchOperation>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Owner,
    VolumeClaim,
    Binding,
    Identity,
    ServiceAccount,
    FieldManager,
    Marks(Tool, Rank),
    /// The parent that an object without an owner names.
    Link,
    Fallback,
    Label,
    /// Those that are not controllers.
    Owners,
    /// An update: the ID that the object already had.
    Stored,
    Move,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Owner => "owner",
            Self::VolumeClaim => "volume-claim",
            Self::Owners => "owners",
            Self::Binding => "binding",
            Self::Identity => "identity",
            Self::ServiceAccount => "service-account",
            Self::FieldManager => "field-manager",
            Self::Marks(tool, _) => tool.name,
            Self::Link => "link",
            Self::Fallback => "fallback",
            Self::Label => "label",
            Self::Stored => "stored",
            Self::Move => "move",
        }
    }

    /// Whether a new object's templates get the ID too. With the other sources, whoever wrote the
    /// object may compare its templates with what it sent, and Pods take the ID from their owner.
    pub fn writes_templates(self) -> bool {
        match self {
            Self::Marks(_, rank) => rank == Rank::AboveLabel,
            Self::Owners | Self::Link | Self::Fallback => false,
            _ => true,
        }
    }

    fn phrase(self) -> &'static str {
        match self {
            Self::Owner => "its owner",
            Self::VolumeClaim => "its PersistentVolumeClaim",
            Self::Owners => "its owners",
            Self::Binding => "the namespace's binding",
            Self::Identity => "the identity claim",
            Self::ServiceAccount => "the ServiceAccount's binding",
            Self::FieldManager => "the field manager",
            Self::Marks(..) => "its marks",
            Self::Link => "its parent",
            Self::Fallback => "the fallback",
            Self::Label | Self::Stored => "the object's label",
            Self::Move => "the move",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    ExemptNamespace,
    UntouchedKind,
    IgnoredKind,
    /// A delete or a connect.
    OtherOperation,
    NoSource,
    /// The control plane made it for nobody in particular.
    ControlPlane,
    /// An update of an object that has no ID and asks for none.
    Untagged,
    /// A move that removes the ID.
    Released,
    FollowsService,
    /// No source, in the answer to a probe, which comes with [`Warning::OwnerForbidden`].
    OwnerForbidden,
}

impl Skip {
    pub fn name(self) -> &'static str {
        match self {
            Self::ExemptNamespace => "exempt-namespace",
            Self::UntouchedKind => "untouched-kind",
            Self::IgnoredKind => "ignored-kind",
            Self::OtherOperation => "other-operation",
            Self::NoSource => "no-source",
            Self::ControlPlane => "control-plane",
            Self::Untagged => "untagged",
            Self::Released => "released",
            Self::FollowsService => "follows-service",
            Self::OwnerForbidden => "owner-forbidden",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum Refusal {
    #[error("{} gives no usable ID: {cause}", .from.phrase())]
    InvalidId { from: Source, cause: String },
    #[error(
        "the namespace is bound to instance {bound:?}, but {} names instance \"{claimed}\": use the bound ID or another namespace",
        .from.phrase()
    )]
    AgainstBinding {
        bound: String,
        from: Source,
        claimed: InstanceId,
    },
    #[error(
        "{} names instance \"{}\", but {} names instance \"{}\": drop one of the claims",
        .first.1.phrase(), .first.0, .second.1.phrase(), .second.0
    )]
    ClaimsDisagree {
        first: Box<(InstanceId, Source)>,
        second: Box<(InstanceId, Source)>,
    },
    #[error(
        "the object belongs to instance \"{owner}\", but the field manager claims instance \"{claimed}\": move it first with `earmark adopt {claimed} --from {owner}`"
    )]
    OtherInstance {
        owner: InstanceId,
        claimed: InstanceId,
    },
    #[error(
        "the namespace is bound to instance {bound:?}, so a move can only set that ID: run `earmark unbind namespace` first"
    )]
    MoveOutOfBinding { bound: String },
    #[error(
        "the namespace is bound to instance {bound:?}, but a selector of this object or its owner rules out {key}={id}: take that key out of the selector"
    )]
    Selector {
        bound: String,
        key: String,
        id: InstanceId,
    },
}

impl Refusal {
    pub fn name(&self) -> &'static str {
        match self {
            Self::InvalidId { .. } => "invalid-id",
            Self::AgainstBinding { .. } => "against-binding",
            Self::ClaimsDisagree { .. } => "claims-disagree",
            Self::OtherInstance { .. } => "other-instance",
            Self::MoveOutOfBinding { .. } => "move-out-of-binding",
            Self::Selector { .. } => "selector",
        }
    }
}

/// `at` is the JSON pointer of a template's metadata.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum Warning {
    #[error("instance ID {was:?} was replaced with \"{id}\"")]
    Replaced { was: String, id: InstanceId },
    #[error("instance ID {was:?} in {at} was replaced with \"{id}\"")]
    TemplateReplaced {
        at: String,
        was: String,
        id: InstanceId,
    },
    #[error(
        "the object keeps instance ID \"{id}\": use `earmark adopt --from` or `earmark release` to change it"
    )]
    PutBack { id: InstanceId },
    #[error(
        "{at} keeps the instance ID that it had, or none, so that no Pod restarts: use `earmark adopt --restart` to change it"
    )]
    TemplateKept { at: String },
    #[error("{at} was left as it is: the selector uses {key}, and would no longer match")]
    Selector { at: String, key: String },
    #[error("the object was left as it is: its owner's selector uses {key}, and would lose it")]
    OwnerSelector { key: String },
    #[error("the server may not read the owner, whose ID would come first: run `earmark doctor`")]
    OwnerForbidden,
}

impl Warning {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Replaced { .. } | Self::TemplateReplaced { .. } => "replaced",
            Self::PutBack { .. } => "put-back",
            Self::OwnerForbidden => "owner-forbidden",
            Self::TemplateKept { .. } => "template-kept",
            Self::Selector { .. } | Self::OwnerSelector { .. } => "selector",
        }
    }
}

//! One object that a plan removes.

use serde_json::json;

use crate::{
    model::{Kind, Live, Manager, record::Order},
    plan::{
        hooks::annotations::{Hook, Occasion},
        write::order,
    },
};

/// What makes an object the instance's to delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeleteReason {
    Member,
    /// A member that a hook left.
    Hook,
    /// A step makes it again, and has judged whose it is.
    Replaced,
    /// It carries the ID, and the user said `--labelled`.
    Label,
    /// A volume claim that a member StatefulSet made.
    StatefulSet,
    /// A volume claim that Kubernetes would delete with its owner.
    Owner,
}

#[derive(Clone, Debug)]
pub struct Deletion {
    pub live: Live,
    pub reason: DeleteReason,
    pub order: Order,
    /// The UIDs that must have gone first. If one stays, so does this.
    pub after: Vec<String>,
    /// It was a plain member, and the manifests have made it a hook that has not run since.
    pub is_idle_hook: bool,
    /// The tool that manages an object which goes for its label.
    pub manager: Option<Manager>,
}

impl Deletion {
    /// Of a claim that Kubernetes would delete once its owners have gone.
    pub fn with_owners(claim: &Live) -> Self {
        let owners = claim.metadata.owner_references.iter();
        Self {
            after: owners.map(|owner| owner.uid.clone()).collect(),
            ..Self::new(claim, DeleteReason::Owner)
        }
    }

    pub fn new(live: &Live, reason: DeleteReason) -> Self {
        Self {
            order: order::usual(&live.resource.kind),
            live: Live {
                detail: live.detail.clone().filter(|_| live.kind() == Kind::Volume),
                ..Live::bare(&live.resource, live.metadata.clone())
            },
            reason,
            after: Vec::new(),
            is_idle_hook: false,
            manager: None,
        }
    }

    /// Whether it is of a Secret that a hook made during an install, or would have.
    pub fn is_install_secret(&self) -> bool {
        let annotated = || json!({"metadata": {"annotations": self.live.metadata.annotations}});
        let was_made = || {
            matches!(self.reason, DeleteReason::Hook | DeleteReason::Label)
                && Hook::of(&annotated())
                    .is_some_and(|hook| hook.on(Occasion::Install).next().is_some())
        };
        self.live.kind() == Kind::Secret && (self.is_idle_hook || was_made())
    }
}

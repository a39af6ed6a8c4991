//! Why an object has no ID, and what would give it one. No I/O.

use serde::Serialize;

use super::owners::Owner;
use crate::{
    model::{
        Kind, Live, Manager, Settings, is_namespace_default,
        names::{ALWAYS_EXEMPT_NAMESPACES, AUTO_LABEL, OWNERS_LABEL},
        owners::Tie,
    },
    tag::{self, NamespaceMode, Source},
};

pub struct Facts<'a> {
    pub object: &'a Live,
    pub levels: &'a [Vec<Owner>],
    pub manager: Option<&'a Manager>,
    pub mode: NamespaceMode,
    /// Whether its namespace is labelled to stay out of auto mode.
    pub opted_out: bool,
    pub is_installed: bool,
    pub settings: &'a Settings,
}

#[derive(Debug, Serialize)]
pub struct Untagged {
    pub reason: String,
    pub cure: String,
}

fn because(reason: impl Into<String>, cure: impl Into<String>) -> Untagged {
    Untagged {
        reason: reason.into(),
        cure: cure.into(),
    }
}

pub fn explain(facts: &Facts) -> Untagged {
    if let Some(never) = facts.never_tagged() {
        return never;
    }
    // The object, and then each untagged owner: what tags one of them tags those below it.
    let (mut subject, mut levels) = (facts.object, facts.levels.iter());
    loop {
        let level = levels.next().map_or(&[][..], Vec::as_slice);
        let owner = level.first().filter(|owner| owner.passes_id_to(subject));
        let owner = owner.and_then(Owner::live);
        let found = (facts.missed_from_owner(subject, level)).or_else(|| facts.missed(subject));
        let mut found = match (found, owner) {
            (Some(found), _) => found,
            (None, Some(owner)) if facts.id_of(owner).is_none() && owner.resource.namespaced => {
                subject = owner;
                continue;
            }
            (None, _) => facts.without_source(subject, level),
        };
        if subject.uid() != facts.object.uid() {
            let owner = subject.reference();
            found.reason = format!("its owner {owner} has no ID either: {}", found.reason);
        }
        return found;
    }
}

impl Facts<'_> {
    fn id_of<'a>(&self, object: &'a Live) -> Option<&'a str> {
        let label = object.metadata.label(&self.settings.label_key);
        label.filter(|id| !id.is_empty())
    }

    fn namespace(&self) -> &str {
        &self.object.metadata.namespace
    }

    fn fix(&self) -> String {
        match self.namespace() {
            "" => "`earmark audit -A --fix`".to_owned(),
            namespace => format!("`earmark audit -n {namespace} --fix`"),
        }
    }

    fn by_hand(&self) -> String {
        match self.namespace() {
            "" => "apply its manifest with `earmark apply ID --adopt`".to_owned(),
            namespace => format!(
                "choose an ID, and run `earmark adopt ID -n {namespace}`; --dry-run shows what it takes, and -l narrows that"
            ),
        }
    }

    fn never_tagged(&self) -> Option<Untagged> {
        let (kind, own) = (&self.object.resource.kind, &self.object.metadata);
        let namespace = match self.object.kind() {
            Kind::Namespace => &own.name,
            _ => &own.namespace,
        };
        let nothing = "nothing: it belongs to no instance";
        Some(if self.settings.ignored_kinds.contains(kind) {
            let cure = format!(
                "take it out with `earmark install --ignored-kinds`, then run {}",
                self.fix()
            );
            because(format!("the settings ignore the kind {kind}"), cure)
        } else if !tag::is_taggable(kind, self.settings) {
            because(format!("earmark never labels the kind {kind}"), nothing)
        } else if is_namespace_default(self.object.kind(), own) {
            because("the cluster puts it in every namespace", nothing)
        } else if let Some(record) = self
            .manager
            .filter(|own| own.kind == "record" && self.levels.is_empty())
        {
            let cure = format!(
                "run `earmark apply {} -n {}` again",
                record.name, record.namespace
            );
            because("its record lists it, but the label has been removed", cure)
        } else if self.settings.is_exempt(namespace) {
            let cure = if ALWAYS_EXEMPT_NAMESPACES.contains(&namespace.as_str()) {
                "only `earmark apply ID --adopt`, which labels its own objects there".to_owned()
            } else {
                format!(
                    "take it out with `earmark install --exempt-namespaces`, then run {}",
                    self.fix()
                )
            };
            because(
                format!("namespace {namespace} is exempt from labelling"),
                cure,
            )
        } else if tag::is_left_untagged(kind, own, self.settings) {
            because("it mirrors a node's static Pod", nothing)
        } else {
            return None;
        })
    }

    /// Why the webhook did not do what it would do now.
    fn gap(&self) -> &'static str {
        if self.is_installed {
            "it was created before that, or while the webhook was down"
        } else {
            "the webhook is not installed"
        }
    }

    fn missed_from_owner(&self, subject: &Live, level: &[Owner]) -> Option<Untagged> {
        let first = level.first().filter(|owner| owner.passes_id_to(subject))?;
        let (owner, id) = (first.live()?, self.id_of(first.live()?)?);
        let agrees = |other: &Owner| other.live().and_then(|own| self.id_of(own)) == Some(id);
        if first.tie == Tie::Reference && !level.iter().all(agrees) {
            return None;
        }
        let reason = format!(
            "its owner {} belongs to {id}, but {}",
            first.object,
            self.gap()
        );
        let (kind, fix) = (&owner.resource.kind, self.fix());
        Some(if kind.is_custom() && self.is_installed {
            because(
                format!("{reason}, or earmark's server may not read {kind}"),
                format!(
                    "run {fix}. To let the server read the kind, run `earmark install` again, or allow `get` on it in a ClusterRole labelled {OWNERS_LABEL}=true"
                ),
            )
        } else {
            because(reason, format!("run {fix}"))
        })
    }

    fn missed(&self, subject: &Live) -> Option<Untagged> {
        let (id, source) = self.expected(subject, &self.mode)?;
        let rule = match source {
            Source::Binding => format!("namespace {} is bound to {id}", self.namespace()),
            _ => format!("auto mode gives it the ID {id}"),
        };
        let reason = format!("{rule}, but {}", self.gap());
        Some(because(reason, format!("run {}", self.fix())))
    }

    fn expected(&self, subject: &Live, mode: &NamespaceMode) -> Option<(String, Source)> {
        let (kind, own) = (&subject.resource.kind, &subject.metadata);
        let (id, source) = tag::expected_id(kind, own, &Default::default(), mode, self.settings)?;
        Some((id.to_string(), source))
    }

    fn without_source(&self, subject: &Live, level: &[Owner]) -> Untagged {
        let (namespace, fix) = (self.namespace(), self.fix());
        let auto = NamespaceMode::AUTO;
        if let Some((id, _)) = self.expected(subject, &auto) {
            let install = if self.is_installed {
                ""
            } else {
                "`earmark install`, "
            };
            let marks = format!("its marks would give it the ID {id}, but");
            return if self.opted_out {
                because(
                    format!("{marks} namespace {namespace} is labelled {AUTO_LABEL}=false"),
                    format!(
                        "run {install}`earmark bind namespace {namespace} --auto` and then {fix}"
                    ),
                )
            } else {
                because(
                    format!("{marks} auto mode is off"),
                    format!("run {install}`earmark bind cluster --auto` and then {fix}"),
                )
            };
        }
        let owners = match level {
            [] => "it has no owner".to_owned(),
            [first, _, ..] if first.tie == Tie::Reference => {
                "its owners hold no ID in common".to_owned()
            }
            [Owner { object, found, .. }, ..] => match found {
                Ok(None) => format!("its owner {object} has gone"),
                Err(_) => format!("its owner {object} cannot be read"),
                Ok(Some(owner)) if self.id_of(owner).is_none() => {
                    format!("its owner {object} has no ID")
                }
                Ok(Some(_)) => format!("it was not made for {object}"),
            },
        };
        let binding = match (namespace, &self.mode.binding) {
            ("", _) => "no binding reaches a cluster-scoped object".to_owned(),
            (_, Some(bound)) => {
                format!("namespace {namespace} is bound to {bound:?}, which is no valid ID")
            }
            (_, None) => format!("namespace {namespace} is bound to no instance"),
        };
        let marks = "it has no deployer's marks that give an ID";
        because(format!("{owners}, {marks}, and {binding}"), self.by_hand())
    }
}

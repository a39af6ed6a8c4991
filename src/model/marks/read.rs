//! What one mark says of one object.

use std::borrow::Cow;

use super::{
    Application, Evidence, Form, KAPP, KAPP_IDENTITY, Key, Mark, Marks, is_helm_storage, marked_id,
    qualified_id,
};
use crate::model::{check_namespace, hex_digest};

impl Key<'_> {
    pub(super) fn read<'o>(self, object: &'o impl Marks) -> Option<Cow<'o, str>> {
        match self {
            Self::Label(key) => object.label(key),
            Self::Annotation(key) => object.annotation(key),
            // With several, the object is shared, as a CRD is by two operators.
            Self::LabelPrefix(prefix) => {
                let mut rests = object
                    .label_keys()
                    .filter_map(|key| key.strip_prefix(prefix));
                let first = rests.next()?;
                rests.next().is_none().then_some(first.into())
            }
        }
    }
}

impl Mark<'_> {
    pub(super) fn read(
        &self,
        kind: (&str, &str),
        own: &str,
        object: &impl Marks,
    ) -> Option<Application> {
        let text = self.key.read(object);
        let text = text.filter(|text| self.value.is_none_or(|value| text == value))?;
        let named = |name: &str, namespace: &str, id| Application {
            tool: self.tool,
            rank: self.rank,
            name: name.to_owned(),
            is_opaque: false,
            namespace: namespace.to_owned(),
            id,
            evidence: Evidence::Unproven,
        };
        let qualified =
            |name: &str, namespace: &str| named(name, namespace, qualified_id(name, namespace));
        Some(match self.form {
            Form::WithNamespace(key) => qualified(&text, &key.read(object)?),
            Form::NameOnly(key) => named(&text, &key.read(object)?, None),
            Form::InOwnNamespace(key) => {
                let name = key.read(object)?;
                let id = qualified_id(&name, own).filter(|_| !own.is_empty());
                named(&name, own, id)
            }
            Form::Unique => named(&text, "", marked_id(text.to_string())),
            Form::Opaque(prefix) => Application {
                is_opaque: true,
                evidence: if self.tool == KAPP {
                    kapp_evidence(kind, own, object)
                } else {
                    Evidence::Unproven
                },
                ..named(&text, "", marked_id(format!("{prefix}{text}")))
            },
            Form::Dotted => {
                let (name, namespace) = text.rsplit_once('.').unwrap_or((&text, ""));
                named(name, namespace, marked_id(text.to_string()))
            }
            Form::Itself(tooling) => {
                (object.annotation(tooling)).filter(|text| text.starts_with(self.tool.name))?;
                if own.is_empty() {
                    named(object.name(), "", marked_id(object.name().to_owned()))
                } else {
                    qualified(object.name(), own)
                }
            }
            Form::HelmStorage => {
                let name = object
                    .label("name")
                    .filter(|_| is_helm_storage(kind, object))?;
                let target = object.release_namespace(kind.1 == "Secret");
                qualified(&name, target.as_deref().unwrap_or(own))
            }
            Form::Tracking(installation) => {
                let (name, destination, evidence) = read_tracking(&text, kind, own, object)?;
                let id = match installation {
                    None => marked_id(name.to_owned()),
                    Some(key) => qualified_id(name, &installation_suffix(&object.annotation(key)?)),
                };
                Application {
                    evidence,
                    ..named(name, destination, id)
                }
            }
        })
    }
}

/// The text reads `APPLICATION:GROUP/KIND:NAMESPACE/NAME`. A generated name is empty in it, and a
/// cluster-scoped object has the Application's destination for a namespace.
fn read_tracking<'t>(
    text: &'t str,
    kind: (&str, &str),
    own: &str,
    object: &impl Marks,
) -> Option<(&'t str, &'t str, Evidence)> {
    let (application, rest) = text.split_once(':')?;
    let (tracked_kind, place) = rest.split_once(':')?;
    let (namespace, name) = place.split_once('/')?;
    let is_own = tracked_kind.split_once('/')? == kind
        && (own.is_empty() || namespace == own)
        && (name.is_empty() || name == object.name());
    Some((application, namespace, evidence(is_own)))
}

/// An installation ID is free text, and often a URL.
fn installation_suffix(text: &str) -> String {
    match check_namespace(text) {
        Ok(()) => text.to_owned(),
        Err(_) => hex_digest(text.as_bytes(), 10),
    }
}

/// kapp's identity reads `v1;NAMESPACE/GROUP/KIND/NAME;APIVERSION`.
fn kapp_evidence(kind: (&str, &str), own: &str, object: &impl Marks) -> Evidence {
    let Some(identity) = object.annotation(KAPP_IDENTITY) else {
        return Evidence::Unproven;
    };
    let place = format!("{own}/{}/{}/{}", kind.0, kind.1, object.name());
    evidence(identity.split(';').nth(1) == Some(&place))
}

fn evidence(is_own: bool) -> Evidence {
    if is_own {
        Evidence::Own
    } else {
        Evidence::Copy
    }
}

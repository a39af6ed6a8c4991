//! Marks: the labels and annotations by which a deployer names its application.
//!
//! A [`Mark`] is one row of data, and [`applications`] reads an object by all the rows, the best
//! evidence first. The webhook, its conditions and every command that attributes use this table.
//! A new deployer is a row in `SHIPPED` and a sample in the tests.

mod custom;
mod read;

use std::borrow::Cow;

pub use custom::CustomMark;

use super::{InstanceId, Metadata, Settings};

pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";
pub const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const HELM_HOOK: &str = "helm.sh/hook";
/// The label, with its value, on the Secret or ConfigMap that stores a release.
pub const HELM_OWNER: (&str, &str) = ("owner", "helm");
pub const HELM_STORAGE_PREFIX: &str = "sh.helm.release.v1.";
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
pub const APPLY_SET_ID: &str = "applyset.kubernetes.io/id";
const ARGO_TRACKING: &str = "argocd.argoproj.io/tracking-id";
const KAPP_IDENTITY: &str = "kapp.k14s.io/identity";

/// An object's metadata, in a review or as stored.
pub trait Marks {
    fn name(&self) -> &str;
    fn label(&self, key: &str) -> Option<Cow<'_, str>>;
    fn annotation(&self, key: &str) -> Option<Cow<'_, str>>;
    fn label_keys(&self) -> impl Iterator<Item = &str>;
    /// The field managers that wrote the object itself, and no subresource.
    fn managers(&self) -> impl Iterator<Item = Cow<'_, str>>;

    /// For Helm's storage, if the body is at hand: the namespace that the release installs into.
    fn release_namespace(&self, _is_secret: bool) -> Option<String> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tool {
    /// In metrics, audit logs and JSON.
    pub name: &'static str,
    pub title: &'static str,
    /// What the tool calls an application, such as `release`.
    pub unit: &'static str,
}

/// How a mark stands to the other sources of an ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// Replaces an instance label that the object came with.
    AboveLabel,
    BelowLabel,
    /// Gives way to every source but the fallback.
    Weakest,
}

/// Where an object holds a piece of text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key<'a> {
    Label(&'a str),
    Annotation(&'a str),
    /// The rest of the one label key that starts with this.
    LabelPrefix(&'a str),
}

#[derive(Clone, Copy, Debug)]
pub struct Mark<'a> {
    pub tool: Tool,
    pub rank: Rank,
    /// Every object with this mark has the key, so the API server can pick them out.
    pub key: Key<'a>,
    /// The value that the key must have, where other tools use the key too.
    pub value: Option<&'a str>,
    form: Form<'a>,
}

/// How the application's name and ID are read.
#[derive(Clone, Copy, Debug)]
enum Form<'a> {
    /// The key holds `NAME`, and this other key `NAMESPACE`. The ID is `NAME.NAMESPACE`.
    WithNamespace(Key<'a>),
    /// The same, but it names another object than the release, so it gives no ID.
    NameOnly(Key<'a>),
    /// This key holds `NAME`. The ID is that with the object's own namespace.
    InOwnNamespace(Key<'a>),
    /// The key holds a name that is unique in the cluster, which is the ID.
    Unique,
    /// The key holds a hash or a number. The ID is that, behind this prefix.
    Opaque(&'a str),
    /// The key holds `NAME.NAMESPACE`.
    Dotted,
    /// The object is the application, if this annotation starts with the tool's name.
    Itself(&'a str),
    HelmStorage,
    /// Argo CD's tracking ID. The ID ends in this annotation's value, if one is named.
    Tracking(Option<&'a str>),
}

const fn tool(name: &'static str, title: &'static str, unit: &'static str) -> Tool {
    Tool { name, title, unit }
}

pub const HELM: Tool = tool("helm", "Helm", "release");
pub const ARGO_CD: Tool = tool("argo-cd", "Argo CD", "Application");
pub const FLUX: Tool = tool("flux", "Flux", "Kustomization");
pub const FLUX_HELM: Tool = tool("flux", "Flux", "HelmRelease");
pub const TIMONI: Tool = tool("timoni", "Timoni", "instance");
pub const KLUCTL: Tool = tool("kluctl", "Kluctl", "target");
pub const KRO: Tool = tool("kro", "kro", "instance");
pub const KAPP: Tool = tool("kapp", "kapp", "app");
pub const APPLY_SET: Tool = tool("applyset", "kubectl", "ApplySet");
pub const TANKA: Tool = tool("tanka", "Tanka", "environment");
pub const OLM: Tool = tool("olm", "OLM", "operator");
pub const RECOMMENDED: Tool = tool("instance-label", "Kubernetes' recommended", "label");
/// Of every row that the settings add.
pub const CUSTOM: Tool = tool("custom", "Custom", "application");

const fn row<'a>(tool: Tool, rank: Rank, key: Key<'a>, form: Form<'a>) -> Mark<'a> {
    Mark {
        tool,
        rank,
        key,
        value: None,
        form,
    }
}

/// The best evidence first. Argo CD's annotation names its own object, while Helm's may be stale.
/// A hook follows both, since Argo CD runs a chart's hooks too. kro uses ApplySets.
#[rustfmt::skip]
const SHIPPED: &[Mark] = {
    use {Form::*, Key::*, Rank::*};
    &[
        row(ARGO_CD, AboveLabel, Annotation(ARGO_TRACKING), Tracking(Some("argocd.argoproj.io/installation-id"))),
        row(ARGO_CD, AboveLabel, Annotation(ARGO_TRACKING), Tracking(None)),
        row(FLUX_HELM, AboveLabel, Label("helm.toolkit.fluxcd.io/name"), NameOnly(Label("helm.toolkit.fluxcd.io/namespace"))),
        row(HELM, AboveLabel, Annotation(HELM_RELEASE), WithNamespace(Annotation(HELM_NAMESPACE))),
        row(FLUX, AboveLabel, Label("kustomize.toolkit.fluxcd.io/name"), WithNamespace(Label("kustomize.toolkit.fluxcd.io/namespace"))),
        row(HELM, AboveLabel, Label(HELM_OWNER.0), HelmStorage).with_value(HELM_OWNER.1),
        row(HELM, AboveLabel, Annotation(HELM_HOOK), InOwnNamespace(Label(INSTANCE_LABEL))),
        row(ARGO_CD, BelowLabel, Label("argocd.argoproj.io/instance"), Unique),
        row(TIMONI, BelowLabel, Label("instance.timoni.sh/name"), WithNamespace(Label("instance.timoni.sh/namespace"))),
        row(TIMONI, BelowLabel, Label("app.kubernetes.io/created-by"), InOwnNamespace(Label("app.kubernetes.io/name"))).with_value("timoni"),
        row(KLUCTL, BelowLabel, Label("kluctl.io/discriminator"), Unique),
        row(KAPP, BelowLabel, Label("kapp.k14s.io/app"), Opaque("kapp-")),
        row(TANKA, BelowLabel, Label("tanka.dev/environment"), Opaque("tanka-")),
        row(KRO, BelowLabel, Label("kro.run/instance-name"), WithNamespace(Label("kro.run/instance-namespace"))),
        row(KRO, BelowLabel, Label("kro.run/instance-name"), Unique),
        row(APPLY_SET, BelowLabel, Label("applyset.kubernetes.io/part-of"), Opaque("")),
        row(KRO, BelowLabel, Label(APPLY_SET_ID), Itself("applyset.kubernetes.io/tooling")),
        row(APPLY_SET, BelowLabel, Label(APPLY_SET_ID), Opaque("")),
        row(OLM, BelowLabel, LabelPrefix("operators.coreos.com/"), Dotted),
    ]
};

const WEAKEST: Mark = row(
    RECOMMENDED,
    Rank::Weakest,
    Key::Label(INSTANCE_LABEL),
    Form::InOwnNamespace(Key::Label(INSTANCE_LABEL)),
);

/// Reflector copies no marks, and a chart may write this on a Secret of its own to have it filled.
const REFLECTS: Key = Key::Annotation("reflector.v1.k8s.emberstack.com/reflects");
/// What Kyverno, reflector, trust-manager and OLM put on the copies that they keep in namespaces.
const CLONE_KEYS: [Key; 4] = [
    Key::Label("generate.kyverno.io/policy-name"),
    REFLECTS,
    Key::Label("trust.cert-manager.io/bundle"),
    Key::Label("olm.copiedFrom"),
];

/// How the field managers of Terraform's and OpenTofu's Kubernetes provider start: that of
/// `kubernetes_manifest`, and those that the API server takes from the provider's user agents.
const TERRAFORM_MANAGERS: [&str; 3] = ["Terraform", "HashiCorp", "terraform-provider-kubernetes"];

/// What one mark on an object says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Application {
    pub tool: Tool,
    pub rank: Rank,
    /// As the tool knows it, or with `is_opaque` the hash or number that stands for it.
    pub name: String,
    pub is_opaque: bool,
    /// A release's or a Kustomization's, or an Argo CD Application's destination. May be empty.
    pub namespace: String,
    /// `None` if the mark gives none, or no valid one.
    pub id: Option<InstanceId>,
    pub evidence: Evidence,
}

/// Whether a mark was written for the object that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The mark names this very object.
    Own,
    /// The mark names no object, and operators copy marks to their children.
    Unproven,
    Copy,
}

/// Every row in force, the best evidence first.
pub fn table(settings: &Settings) -> impl Iterator<Item = Mark<'_>> {
    let added = settings.marks.iter().map(CustomMark::row);
    SHIPPED.iter().copied().chain(added).chain([WEAKEST])
}

/// What each of an object's marks says, the best evidence first, copies included. `namespace` is
/// the object's own, and empty at cluster scope.
pub fn applications(
    kind: (&str, &str),
    namespace: &str,
    object: &impl Marks,
    settings: &Settings,
) -> Vec<Application> {
    let rows = table(settings);
    let mut found: Vec<_> = (rows.filter_map(|mark| mark.read(kind, namespace, object))).collect();
    if found.is_empty() {
        return found;
    }
    let is_clone = is_clone(object) && REFLECTS.read(object).is_none();
    // Labels are copied along with the annotation that gives the copy away.
    let has_a_copy = found.iter().any(|own| own.evidence == Evidence::Copy);
    for own in &mut found {
        let is_doubted = is_clone || (has_a_copy && own.rank == Rank::BelowLabel);
        if is_doubted && own.evidence == Evidence::Unproven {
            own.evidence = Evidence::Copy;
        }
    }
    found
}

/// The best of an object's marks that gives an ID and is no copy.
pub fn application(
    kind: (&str, &str),
    namespace: &str,
    object: &impl Marks,
    settings: &Settings,
) -> Option<Application> {
    let mut all = applications(kind, namespace, object, settings).into_iter();
    all.find(Application::counts)
}

/// Whether any rule here reads this annotation.
pub fn reads_annotation(key: &str, settings: &Settings) -> bool {
    let keys = table(settings).flat_map(|mark| mark.keys());
    key == KAPP_IDENTITY
        || keys
            .chain(CLONE_KEYS)
            .any(|own| own == Key::Annotation(key))
}

/// The `managedFields` paths, below `metadata`, of the marks that name a deployer.
pub fn deployers_fields() -> impl Iterator<Item = (&'static str, String)> {
    SHIPPED.iter().filter_map(|mark| match mark.key {
        _ if mark.value.is_some() => None,
        Key::Label(key) => Some(("f:labels", format!("f:{key}"))),
        Key::Annotation(key) => Some(("f:annotations", format!("f:{key}"))),
        Key::LabelPrefix(_) => None,
    })
}

/// The name of the Secret in which Helm stores one revision of a release.
pub fn helm_storage_name(release: &str, revision: u64) -> String {
    format!("{HELM_STORAGE_PREFIX}{release}.v{revision}")
}

/// Whether only a deployer writes this label or annotation, to know its own objects by.
pub fn is_deployers_key(key: &str) -> bool {
    // The other rows are made of keys that manifests have for their own sake.
    let is_dedicated = |mark: &&Mark| mark.value.is_none() && mark.holds_at_cluster_scope();
    let mut keys = SHIPPED.iter().filter(is_dedicated).flat_map(Mark::keys);
    key == KAPP_IDENTITY
        || keys.any(|own| match own {
            Key::Label(own) | Key::Annotation(own) => own == key,
            Key::LabelPrefix(prefix) => key.starts_with(prefix),
        })
}

/// Whether a controller keeps this object as a copy of one in another namespace.
pub fn is_clone(object: &impl Marks) -> bool {
    CLONE_KEYS.iter().any(|key| key.read(object).is_some())
}

/// Terraform and OpenTofu leave no mark, and take a label that they did not write for drift.
pub fn is_terraforms(object: &impl Marks) -> bool {
    let is_its = |manager: Cow<str>| {
        TERRAFORM_MANAGERS
            .iter()
            .any(|own| manager.starts_with(own))
    };
    object.managers().any(is_its)
}

/// Whether this is the Secret or ConfigMap that holds one revision of a Helm release.
pub fn is_helm_storage(kind: (&str, &str), object: &impl Marks) -> bool {
    matches!(kind, ("", "Secret" | "ConfigMap"))
        && object.name().starts_with(HELM_STORAGE_PREFIX)
        && object.label(HELM_OWNER.0).as_deref() == Some(HELM_OWNER.1)
}

/// The ID that auto mode gives a Helm release, and any other application with a name and a namespace.
pub fn qualified_id(name: &str, namespace: &str) -> Option<InstanceId> {
    marked_id(format!("{name}.{namespace}"))
}

fn marked_id(text: String) -> Option<InstanceId> {
    InstanceId::shortened(text).filter(|id| !id.is_fallback())
}

impl Application {
    pub fn counts(&self) -> bool {
        self.id.is_some() && self.evidence != Evidence::Copy
    }
}

impl<'a> Mark<'a> {
    const fn with_value(mut self, value: &'a str) -> Self {
        self.value = Some(value);
        self
    }

    pub fn gives_an_id(&self) -> bool {
        !matches!(self.form, Form::NameOnly(_))
    }

    /// Whether a cluster-scoped object can get an ID by this mark.
    pub fn holds_at_cluster_scope(&self) -> bool {
        !matches!(self.form, Form::InOwnNamespace(_) | Form::HelmStorage)
    }

    /// The keys on whose values the ID depends.
    pub fn keys(&self) -> Vec<Key<'a>> {
        let other = match self.form {
            Form::WithNamespace(key) | Form::NameOnly(key) | Form::InOwnNamespace(key) => Some(key),
            Form::Tracking(installation) => installation.map(Key::Annotation),
            Form::Itself(tooling) => Some(Key::Annotation(tooling)),
            _ => None,
        };
        [self.key].into_iter().chain(other).collect()
    }
}

impl Marks for Metadata {
    fn name(&self) -> &str {
        &self.name
    }

    fn label(&self, key: &str) -> Option<Cow<'_, str>> {
        self.label(key).map(Cow::from)
    }

    fn annotation(&self, key: &str) -> Option<Cow<'_, str>> {
        self.annotation(key).map(Cow::from)
    }

    fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.labels.keys().map(String::as_str)
    }

    fn managers(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.writers()
            .filter(|entry| entry.subresource.is_empty())
            .map(|entry| entry.manager)
    }
}

#[cfg(test)]
pub mod tests;

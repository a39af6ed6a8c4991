//! The tool that manages an object, by the marks that it left. No I/O.

use std::fmt;

use serde::Serialize;

use super::{
    InstanceId, Live, Settings, is_kubectl,
    marks::{self, ARGO_CD, Application, Evidence, HELM_HOOK, Rank},
    names::{LAST_APPLIED_ANNOTATION, MANAGED_BY_LABEL, MOVE_MANAGER, PENDING_MANAGER_PREFIX},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Manager {
    /// `earmark`, `kubectl`, a tool of the table of marks, or what another tool calls itself.
    pub tool: String,
    /// The same for people to read.
    #[serde(skip)]
    title: String,
    /// What the tool calls the thing that holds the object, such as `release`.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub kind: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Helm's events, if the object is a hook.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub hook: String,
}

impl Manager {
    fn new(tool: &str, kind: &'static str, name: &str, namespace: &str) -> Self {
        Self {
            tool: tool.to_owned(),
            title: tool.to_owned(),
            kind,
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            hook: String::new(),
        }
    }

    pub fn record(namespace: &str, id: &InstanceId) -> Self {
        Self::new("earmark", "record", id.as_str(), namespace)
    }

    /// The best mark that names a tool and is no copy.
    pub fn mark_of<T>(object: &Live<T>, settings: &Settings) -> Option<Application> {
        let (kind, own) = (object.resource.kind.pair(), &object.metadata);
        let mut all = marks::applications(kind, &own.namespace, own, settings).into_iter();
        all.find(|mark| mark.evidence != Evidence::Copy && mark.rank != Rank::Weakest)
    }

    pub fn by_marks<T>(object: &Live<T>, settings: &Settings) -> Option<Self> {
        let hook = object.metadata.annotation(HELM_HOOK);
        let mark = Self::mark_of(object, settings);
        let tool = (mark.as_ref().map(|mark| mark.tool)).or(hook.and(Some(marks::HELM)))?;
        let (name, namespace) = match &mark {
            // The mark's namespace is the destination. An Application outside Argo CD's own
            // namespace has that before its name.
            Some(mark) if tool == ARGO_CD => match mark.name.split_once('_') {
                Some((namespace, name)) => (name, namespace),
                None => (&*mark.name, ""),
            },
            Some(mark) => (&*mark.name, &*mark.namespace),
            None => ("", ""),
        };
        let unit = if name.is_empty() { "" } else { tool.unit };
        Some(Self {
            title: tool.title.to_owned(),
            hook: hook.unwrap_or_default().to_owned(),
            ..Self::new(tool.name, unit, name, namespace)
        })
    }

    /// For an object without marks: kubectl, what its label says, or the client that wrote it first.
    pub fn by_hints(object: &Live) -> Option<Self> {
        let own = &object.metadata;
        // Times are whole seconds, so a relabelling can seem as early as the create.
        let only_labels =
            |manager: &str| manager == MOVE_MANAGER || manager.starts_with(PENDING_MANAGER_PREFIX);
        let first = own
            .writers()
            .filter(|entry| entry.subresource.is_empty() && !only_labels(&entry.manager))
            .min_by_key(|entry| entry.time);
        let client = first.as_ref().map(|entry| &*entry.manager);
        // `helm template | kubectl apply` leaves Helm's label.
        let is_kubectls =
            own.annotation(LAST_APPLIED_ANNOTATION).is_some() || client.is_some_and(is_kubectl);
        let tool = if is_kubectls {
            "kubectl"
        } else if client == Some("HashiCorp") {
            // The provider's user agent, also under OpenTofu.
            "Terraform"
        } else {
            own.label(MANAGED_BY_LABEL).or(client)?
        };
        (!tool.is_empty()).then(|| Self::new(tool, "", "", ""))
    }
}

/// `Helm release blog in namespace sites`.
impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.title)?;
        if !self.name.is_empty() {
            write!(f, " {} {}", self.kind, self.name)?;
        }
        if !self.namespace.is_empty() {
            write!(f, " in namespace {}", self.namespace)?;
        }
        if !self.hook.is_empty() {
            write!(f, ", as a {} hook", self.hook)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Kind, Stub};

    #[test]
    fn each_tool_is_known_by_its_marks() {
        let helm =
            json!({"meta.helm.sh/release-name": "blog", "meta.helm.sh/release-namespace": "sites"});
        let flux = |of: &str| json!({format!("{of}.toolkit.fluxcd.io/name"): "f", format!("{of}.toolkit.fluxcd.io/namespace"): "ops"});
        let argo = |id: &str| json!({"argocd.argoproj.io/tracking-id": id});
        let hook = json!({"helm.sh/hook": "pre-install"});
        let client = |name: &str, time: &str| json!({"manager": name, "time": time});
        #[rustfmt::skip]
        let cases = [
            (json!({"annotations": helm}), "Helm release blog in namespace sites"),
            (json!({"annotations": helm, "labels": flux("helm")}), "Flux HelmRelease f in namespace ops"),
            (json!({"labels": flux("kustomize")}), "Flux Kustomization f in namespace ops"),
            (json!({"annotations": argo("shop:/Secret:a/x")}), "Argo CD Application shop"),
            (json!({"annotations": argo("team_shop:/Secret:a/x")}), "Argo CD Application shop in namespace team"),
            (json!({"annotations": argo("shop:/Secret:kube-system/x"), "namespace": "kube-system"}), "Argo CD Application shop"),
            (json!({"annotations": argo("shop:/Secret:a/original")}), ""),
            (json!({"annotations": hook, "labels": {"app.kubernetes.io/instance": "blog"}}), "Helm release blog in namespace a, as a pre-install hook"),
            (json!({"annotations": hook}), "Helm, as a pre-install hook"),
            (json!({"name": "sh.helm.release.v1.blog.v1", "labels": {"owner": "helm", "name": "blog"}}), "Helm release blog in namespace a"),
            (json!({"annotations": {LAST_APPLIED_ANNOTATION: "{}"}, "labels": {MANAGED_BY_LABEL: "Helm"}}), "kubectl"),
            (json!({"labels": {"instance.timoni.sh/name": "shop", "instance.timoni.sh/namespace": "a"}}), "Timoni instance shop in namespace a"),
            (json!({"labels": {"app.kubernetes.io/instance": "shop"}}), ""),
            (json!({"labels": {MANAGED_BY_LABEL: "pulumi"}}), "pulumi"),
            (json!({"managedFields": [client("kubectl-label", "2"), client("Terraform", "1")]}), "Terraform"),
            (json!({"managedFields": [client("earmark-move", "1"), client("kubectl-create", "1")]}), "kubectl"),
            (json!({"managedFields": [client("earmark-children/a", ""), client("operator", "1")]}), "operator"),
            (json!({}), ""),
        ];
        for (given, expected) in cases {
            let mut metadata = json!({"name": "x", "namespace": "a"});
            json_patch::merge(&mut metadata, &given);
            let text = json!({"metadata": metadata}).to_string();
            let object: Live = Live {
                resource: Kind::Secret.resource().clone(),
                metadata: serde_json::from_str::<Stub>(&text).unwrap().metadata,
                detail: None,
            };
            let manager = Manager::by_marks(&object, &Settings::default())
                .or_else(|| Manager::by_hints(&object));
            assert_eq!(
                manager.map(|own| own.to_string()).unwrap_or_default(),
                expected
            );
        }
    }
}

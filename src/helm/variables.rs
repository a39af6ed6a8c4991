//! Helm's variables for choosing a cluster, a namespace and a user. earmark does not follow them, so
//! a pipeline that sets one must not end up somewhere else in silence.

use crate::{cluster::Connection, model::Failure};

/// Helm is run without these, so that it goes where earmark does.
pub(super) const ALL: [&str; 9] = [
    "HELM_KUBEAPISERVER",
    "HELM_KUBEASGROUPS",
    "HELM_KUBEASUSER",
    "HELM_KUBECAFILE",
    "HELM_KUBECONTEXT",
    "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
    "HELM_KUBETLS_SERVER_NAME",
    "HELM_KUBETOKEN",
    "HELM_NAMESPACE",
];

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Fails if Helm would go to another place than earmark, or as someone else.
pub fn check_variables(connection: &Connection, namespace: &str) -> Result<(), Failure> {
    if ALL.iter().all(|name| variable(name).is_none()) {
        return Ok(());
    }
    let profile = connection.profile()?;
    let (user, groups) = profile.impersonated();
    let mut conflicts = Vec::new();
    for (name, own, cure) in [
        ("HELM_KUBECONTEXT", profile.context(), "give --context"),
        ("HELM_NAMESPACE", namespace, "give -n"),
        (
            "HELM_KUBEAPISERVER",
            profile.server(),
            "choose a context with that server",
        ),
        ("HELM_KUBEASUSER", user, "give --as"),
        ("HELM_KUBEASGROUPS", &groups.join(","), "give --as-group"),
    ] {
        let differs = |theirs: &String| theirs.trim_end_matches('/') != own.trim_end_matches('/');
        if let Some(theirs) = variable(name).filter(differs) {
            conflicts.push(format!(
                "{name} is {theirs:?}, and earmark would use {own:?}: {cure}, or unset it"
            ));
        }
    }
    if variable("HELM_KUBETOKEN").is_some_and(|token| !profile.has_token(&token)) {
        conflicts.push(
            "HELM_KUBETOKEN is not the context's token: put it in the kubeconfig, or unset it"
                .to_owned(),
        );
    }
    Failure::together(conflicts.into_iter().map(Failure::bad_input).collect())
}

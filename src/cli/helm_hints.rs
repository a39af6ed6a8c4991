//! What to tell someone who has typed Helm's spelling. The parser's own guess, such as `--as` for
//! `--atomic`, would lead them astray.

use clap::error::{ContextKind, ContextValue, ErrorKind};

const APPLY: &str = "use `earmark apply ID --chart CHART`, which installs or upgrades";
const HINTS: [(&str, &str); 22] = [
    ("--atomic", "use --rollback-on-failure"),
    (
        "--cleanup-on-fail",
        "use --rollback-on-failure, which also removes what the failed run created",
    ),
    (
        "--create-namespace",
        "leave it out: a missing namespace is created",
    ),
    ("--description", "use --note"),
    (
        "--force",
        "use --recreate, which deletes and makes again an object whose immutable field changed",
    ),
    (
        "--force-replace",
        "use --recreate, which deletes and makes again an object whose immutable field changed",
    ),
    (
        "--force-conflicts",
        "leave it out: the manifest's value wins",
    ),
    (
        "--history-max",
        "use --history N, or --history all for Helm's 0",
    ),
    ("--install", "leave it out: `apply` installs or upgrades"),
    ("-i", "leave it out: `apply` installs or upgrades"),
    ("--kube-as-group", "use --as-group"),
    ("--kube-as-user", "use --as"),
    ("--kube-context", "use --context"),
    (
        "--server-side",
        "leave it out: earmark applies server-side wherever that can be done",
    ),
    (
        "--skip-crds",
        "use --skip-kinds crd, which also skips the CRDs in templates/",
    ),
    (
        "--take-ownership",
        "use --adopt, or --from-helm RELEASE for a whole release",
    ),
    (
        "--keep-history",
        "leave it out: a delete removes the history",
    ),
    ("--hide-notes", "leave it out: the notes go to stderr"),
    (
        "--ignore-not-found",
        "leave it out: a delete of what is absent succeeds",
    ),
    ("upgrade", APPLY),
    (
        "template",
        "use `helm template`, or `earmark diff ID --chart CHART` to see what would change",
    ),
    (
        "get",
        "use `earmark history ID` with --values, --notes or --revision N",
    ),
];

/// `culprit` is the word that the parser refused.
fn hint(words: &[&str], kind: ErrorKind, culprit: &str) -> Option<&'static str> {
    let has = |word: &str| words.iter().any(|own| own.split('=').next() == Some(word));
    let name = culprit.split(['=', ' ']).next()?;
    let is_positional = kind == ErrorKind::UnknownArgument && !name.starts_with('-');
    match kind {
        ErrorKind::ArgumentConflict if has("--chart") && (has("-f") || has("--filename")) => {
            Some("-f names manifests: give a chart's values with --values")
        }
        ErrorKind::TooManyValues if ["--dry-run", "--wait"].contains(&name) => {
            Some("give this flag without a value")
        }
        _ if is_positional && (has("apply") || has("diff")) => {
            Some("name a chart with --chart and its values with --values, or manifests with -f")
        }
        _ if is_positional && has("install") => Some(APPLY),
        _ if is_positional && has("uninstall") => {
            Some("use `earmark delete ID`: `uninstall` removes earmark's webhook")
        }
        ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand if !is_positional => {
            let is_deploying = ["apply", "diff", "rollback", "delete"].into_iter().any(has);
            let found = HINTS.iter().find(|(spelling, _)| *spelling == name);
            found
                .filter(|_| is_deploying || !name.starts_with('-') || name.starts_with("--kube-"))
                .map(|(_, hint)| *hint)
        }
        _ => None,
    }
}

pub fn add_to(error: &mut clap::Error, words: &[&str]) {
    let culprit = error
        .get(ContextKind::InvalidArg)
        .or(error.get(ContextKind::InvalidSubcommand));
    let culprit = culprit.map(ToString::to_string).unwrap_or_default();
    if let Some(hint) = hint(words, error.kind(), &culprit) {
        error.remove(ContextKind::SuggestedArg);
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(
            ContextKind::Suggested,
            ContextValue::StyledStrs(vec![hint.into()]),
        );
    }
}

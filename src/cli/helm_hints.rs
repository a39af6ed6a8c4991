//! What to tell someone who has typed Helm's spelling. The parser's own guess, such as `--as` for
//! `--atomic`, would lead them astray.

use clap::error::{ContextKind, ContextValue, ErrorKind};

const APPLY: &str = "use `earmark apply ID --chart CHART`, which installs or upgrades";
const ANY: &str = "";
/// The commands that a hint is right for, Helm's spellings, and the hint.
#[rustfmt::skip]
const HINTS: &[(&str, &str, &str)] = &[
    ("apply", "--atomic", "use --rollback-on-failure"),
    ("apply", "--cleanup-on-fail", "use --rollback-on-failure, which also removes what the failed run created"),
    ("apply diff", "--create-namespace", "leave it out: a missing namespace is created"),
    ("apply rollback", "--description", "use --note"),
    ("apply diff rollback", "--force --force-replace", "use --recreate, which deletes and makes again an object whose immutable field changed"),
    ("apply diff rollback", "--force-conflicts", "leave it out: the manifest's value wins"),
    ("apply", "--history-max", "use --history N, or --history all for Helm's 0"),
    ("apply diff", "--install -i", "leave it out: `apply` installs or upgrades"),
    ("apply diff rollback", "--server-side", "leave it out: earmark applies server-side wherever that can be done"),
    ("apply diff", "--skip-crds", "use --skip-kinds crd, which also skips the CRDs in templates/"),
    ("apply diff", "--take-ownership", "use --from-helm RELEASE for a whole release, or --adopt for other objects"),
    ("apply", "--hide-notes", "leave it out: the notes go to stderr"),
    ("delete", "--ignore-not-found", "leave it out: a delete of what is absent succeeds"),
    ("delete", "--wait --cascade", "leave it out: a delete waits until the objects and their Pods have gone"),
    (ANY, "--recreate-pods", "earmark has no such flag: use `kubectl rollout restart`"),
    (ANY, "--kube-as-group", "use --as-group"),
    (ANY, "--kube-as-user", "use --as"),
    (ANY, "--kube-context", "use --context"),
    (ANY, "--kube-token --kube-apiserver --kube-ca-file --kube-tls-server-name --kube-insecure-skip-tls-verify", "put it in the kubeconfig"),
    (ANY, "upgrade", APPLY),
    (ANY, "template", "use `helm template`, or `earmark diff ID --chart CHART` to see what would change"),
    (ANY, "get", "use `earmark history ID` with --values, --notes or --revision N"),
    (
        ANY,
        "--atomic --cleanup-on-fail --force --history-max --keep-history --enable-dns --debug --replace --generate-name \
         --name-template --render-subchart-notes --disable-openapi-validation --hide-secret --burst-limit --qps",
        "this command has nothing like that flag of Helm's",
    ),
];

/// `culprit` is the word that the parser refused, and `value` what followed its `=`.
fn hint(words: &[&str], kind: ErrorKind, culprit: &str, value: &str) -> Option<&'static str> {
    let has = |word: &str| words.iter().any(|own| own.split('=').next() == Some(word));
    let name = culprit.split(['=', ' ']).next()?;
    match kind {
        ErrorKind::ArgumentConflict if has("--chart") && (has("-f") || has("--filename")) => {
            Some("-f names manifests: give a chart's values with --values")
        }
        ErrorKind::TooManyValues if ["--dry-run", "--wait"].contains(&name) => Some(match value {
            "none" | "false" | "hookOnly" => "leave this flag out",
            _ => "give this flag without a value",
        }),
        ErrorKind::UnknownArgument if !name.starts_with('-') => {
            if has("apply") || has("diff") {
                Some("name a chart with --chart and its values with --values, or manifests with -f")
            } else if has("uninstall") {
                Some("use `earmark delete ID`: `uninstall` removes earmark's webhook")
            } else {
                has("install").then_some(APPLY)
            }
        }
        ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand => {
            let found = HINTS.iter().find(|(commands, spellings, _)| {
                (*commands == ANY || commands.split(' ').any(has))
                    && spellings.split(' ').any(|spelling| spelling == name)
            });
            found.map(|(.., hint)| *hint)
        }
        _ => None,
    }
}

pub fn add_to(error: &mut clap::Error, words: &[&str]) {
    let text = |kind| error.get(kind).map(ToString::to_string);
    let culprit = text(ContextKind::InvalidArg).or(text(ContextKind::InvalidSubcommand));
    let value = text(ContextKind::InvalidValue).unwrap_or_default();
    if let Some(hint) = hint(words, error.kind(), &culprit.unwrap_or_default(), &value) {
        error.remove(ContextKind::SuggestedArg);
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(
            ContextKind::Suggested,
            ContextValue::StyledStrs(vec![hint.into()]),
        );
    }
}

//! `earmark audit --untagged`.

use std::process::ExitCode;

use serde_json::{Value, json};

use crate::{
    cli::{
        FAILED,
        globals::Globals,
        output::{self, Colour, Format},
        relabelling,
    },
    model::{Failure, ObjectRef},
    relabel::{self, Tally, Untagged},
};

pub async fn run(
    globals: &Globals,
    all_namespaces: bool,
    format: Format,
) -> anyhow::Result<ExitCode> {
    let found = relabelling::on_site(globals, async |site, namespace| {
        relabel::untagged(site, Some(namespace).filter(|_| !all_namespaces)).await
    });
    let found = found.await.unwrap_or_else(|failure| Untagged {
        failure: Some(failure),
        ..Untagged::default()
    });
    relabelling::warn_of(&found.gaps, found.failure.as_ref());
    match format {
        Format::Text if found.failure.is_some() && found.tallies.is_empty() => {}
        Format::Text => print(&found),
        format => output::document(format, &document(&found))?,
    }
    match found.failure {
        Some(failure) => Err(failure.into()),
        None if found.objects.is_empty() => Ok(ExitCode::SUCCESS),
        None => Ok(ExitCode::from(FAILED)),
    }
}

fn print(found: &Untagged) {
    for objects in found.objects.chunk_by(|a, b| a.namespace == b.namespace) {
        let namespace = &objects[0].namespace;
        let heading = match namespace.as_str() {
            "" => "cluster scope".to_owned(),
            name => format!("namespace {name}"),
        };
        let share = share(found.tallies.get(namespace).copied().unwrap_or_default());
        output::spans(&[
            (Colour::Bold, &heading),
            (Colour::Dim, &format!(": {share}")),
        ]);
        for object in objects {
            output::line(&format!("  {}/{}", object.kind, object.name));
        }
    }
    if found.exempt > 0 {
        let text = format!(
            "not counted: {} untagged in exempt namespaces",
            found.exempt
        );
        output::spans(&[(Colour::Dim, &text)]);
    }
    let (listed, share) = (found.objects.len(), share(found.tally()));
    output::line(&format!("{listed} untagged without an owner; {share}"));
}

/// Rounded down, so that 100% means all.
fn share(Tally { total, attributed }: Tally) -> String {
    let percent = (attributed * 100).checked_div(total).unwrap_or(100);
    format!("{attributed} of {total} objects attributed ({percent}%)")
}

#[derive(serde::Serialize)]
struct Document<'a> {
    objects: &'a [ObjectRef],
    namespaces: Vec<Value>,
    #[serde(flatten)]
    tally: Tally,
    share: f64,
    exempt: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unread: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Failure>,
}

fn document(found: &Untagged) -> Document<'_> {
    let namespaces = found.tallies.iter().map(|(name, tally)| {
        let name = Some(name).filter(|name| !name.is_empty());
        json!({"namespace": name, "total": tally.total, "attributed": tally.attributed, "share": tally.share()})
    });
    Document {
        objects: &found.objects,
        namespaces: namespaces.collect(),
        tally: found.tally(),
        share: found.tally().share(),
        exempt: found.exempt,
        unread: found.gaps.names(),
        error: found.failure.as_ref(),
    }
}

use std::process::ExitCode;

use serde::Serialize;

use super::{
    FAILED, ending,
    globals::Globals,
    output::{self, Colour, Format},
};
use crate::{
    cluster::{Cluster, Gaps},
    inspect::who::{self, Answer, Owner, Question, Target, Untagged},
    model::{Failure, Manager, ObjectRef, owners::Tie},
    relabel,
};

const EXAMPLES: &str = "\
Examples:
  earmark who pod/web-8565878c49-8mbfg -n shop
  earmark who pvc/data-db-0 -n shop -o json
  earmark who clusterrole/reader

Exits 1 if the object belongs to no instance.";

/// Show whose an object is: its instance, its owners, and what manages it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The object, with the kind as kubectl takes it
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// Its name, after a bare KIND
    name: Option<String>,
    /// The format of the answer
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<ObjectRef>,
    instance: Option<&'a str>,
    owners: Vec<OwnerEntry<'a>>,
    managed_by: Option<&'a Manager>,
    #[serde(flatten)]
    untagged: Option<&'a Untagged>,
}

#[derive(Serialize)]
struct OwnerEntry<'a> {
    #[serde(flatten)]
    object: &'a ObjectRef,
    instance: Option<&'a str>,
    via: Tie,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let answer = match self.ask(globals).await {
            Ok(answer) => answer,
            Err(failure) => return ending::fail(self.output, Document::default(), failure),
        };
        answer
            .warnings
            .iter()
            .for_each(|text| output::warning(text));
        let document = Document {
            object: Some(answer.object.reference()),
            instance: answer.instance.as_deref().ok(),
            owners: answer
                .owners
                .iter()
                .map(|own| entry(&answer, own))
                .collect(),
            managed_by: answer.manager.as_ref(),
            untagged: answer.instance.as_ref().err(),
        };
        ending::finish(self.output, &document, &Gaps::default(), None, || {
            print(&answer.object.reference(), &document);
        })?;
        Ok(match answer.instance {
            Ok(_) => ExitCode::SUCCESS,
            Err(_) => ExitCode::from(FAILED),
        })
    }

    async fn ask(&self, globals: &Globals) -> Result<Answer, Failure> {
        let target = Target::parse(&self.object, self.name.as_deref())?;
        let read_early = async |cluster: &Cluster, namespace: &str| {
            who::read_early(cluster, namespace, &target).await
        };
        let (session, early) = globals.session_and(read_early).await?;
        let question = Question {
            target,
            namespace: &session.namespace,
            settings: &session.settings,
            is_installed: session.is_installed,
        };
        let mut answer = who::answer(&session.cluster, &session.catalog, &question, early).await?;
        if answer.instance.is_err() {
            let owners = answer.owners.iter().filter_map(Owner::live);
            let kinds: Vec<_> = owners.map(|owner| &*owner.resource).collect();
            let unreadable =
                relabel::unreadable_owner_kinds(&session.cluster, &session.namespace, &kinds);
            let warnings = unreadable.await;
            answer.warnings.extend(warnings);
        }
        Ok(answer)
    }
}

fn entry<'a>(answer: &Answer, owner: &'a Owner) -> OwnerEntry<'a> {
    OwnerEntry {
        object: &owner.object,
        instance: answer.id_of(owner),
        via: owner.tie,
        message: match &owner.found {
            Ok(Some(_)) => None,
            Ok(None) => Some("gone".to_owned()),
            Err(cause) => Some(format!("cannot be read: {cause}")),
        },
    }
}

fn print(object: &ObjectRef, document: &Document) {
    let field = |name: &str, colour, text: &str| {
        output::spans(&[(Colour::Bold, &format!("{name:12}")), (colour, text)]);
    };
    field("Object:", Colour::Plain, &object.to_string());
    match document.instance {
        Some(id) => field("Instance:", Colour::Green, id),
        None => field("Instance:", Colour::Yellow, "none (untagged)"),
    }
    for (place, owner) in document.owners.iter().enumerate() {
        let remark = match (&owner.message, owner.instance) {
            (Some(message), _) => format!(" ({message})"),
            (None, id) if id == document.instance => String::new(),
            (None, Some(id)) => format!(" (instance {id})"),
            (None, None) => " (untagged)".to_owned(),
        };
        let name = if place == 0 { "Owners:" } else { "" };
        field(name, Colour::Plain, &format!("{}{remark}", owner.object));
    }
    if let Some(manager) = document.managed_by {
        field("Managed by:", Colour::Plain, &manager.to_string());
    }
    if let Some(Untagged { reason, cure }) = document.untagged {
        field("Why:", Colour::Plain, reason);
        field("To label:", Colour::Plain, cure);
    }
}

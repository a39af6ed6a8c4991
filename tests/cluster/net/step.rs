//! What a history is made of. A step displays as one line of a failure's story.

use std::fmt;

use super::bundle::Bundle;
use super::fault::Fault;

#[derive(Clone, Debug)]
pub enum Step {
    /// The only kind of step that is judged.
    Run(Command),
    /// An earlier deployer installs the bundle.
    KubectlApply(Bundle),
    HelmInstall(Bundle),
    /// Operators, a defaulting webhook and people add fields, a custom resource and a Pod.
    OthersWrite,
    /// Someone puts this annotation on each PVC that a controller made.
    MarkClaims(&'static str, &'static str),
    /// The record and its revisions are deleted.
    LoseRecord,
}

#[derive(Clone, Debug)]
pub struct Command {
    pub verb: Verb,
    pub flags: Vec<&'static str>,
    pub fault: Option<Fault>,
}

#[derive(Clone, Debug)]
pub enum Verb {
    Apply(Bundle),
    ApplyChart(Bundle),
    Rollback,
    Delete,
    Gc,
    Test,
}

impl Verb {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Apply(_) => "apply",
            Self::ApplyChart(_) => "apply --chart",
            Self::Rollback => "rollback",
            Self::Delete => "delete",
            Self::Gc => "gc",
            Self::Test => "test",
        }
    }

    pub fn with(self, flags: &[&'static str]) -> Command {
        Command {
            verb: self,
            flags: flags.to_vec(),
            fault: None,
        }
    }

    /// As a step, without flags.
    pub fn step(self) -> Step {
        Step::Run(self.with(&[]))
    }
}

impl Command {
    pub fn has(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    pub fn bundle(&self) -> Option<&Bundle> {
        match &self.verb {
            Verb::Apply(bundle) | Verb::ApplyChart(bundle) => Some(bundle),
            _ => None,
        }
    }

    pub fn deletes(&self) -> bool {
        matches!(self.verb, Verb::Delete | Verb::Gc)
    }

    pub fn may_go_back(&self) -> bool {
        matches!(self.verb, Verb::Rollback) || self.has("--rollback-on-failure")
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Run(command) => {
                write!(
                    f,
                    "earmark {} {}",
                    command.verb.name(),
                    command.flags.join(" ")
                )?;
                if let Some(bundle) = command.bundle() {
                    write!(f, " of {bundle}")?;
                }
                if let Some(fault) = &command.fault {
                    write!(f, ", with {fault:?}")?;
                }
                Ok(())
            }
            Self::KubectlApply(bundle) => write!(f, "kubectl apply of {bundle}"),
            Self::HelmInstall(bundle) => write!(f, "helm install of {bundle}"),
            Self::OthersWrite => write!(f, "others write"),
            Self::MarkClaims(key, value) => write!(f, "the claims get {key}={value}"),
            Self::LoseRecord => write!(f, "the record is lost"),
        }
    }
}

//! What a Pod's status says of each of its containers.

use serde_json::Value;

use super::family::count;
use crate::model::ObjectExt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Problem {
    /// The container has ended badly, now or in the run before.
    Exited,
    CannotPull,
    /// The image is there, but the container cannot be created: a Secret is absent, say.
    CannotStart,
    /// The container runs, and is not ready or has not finished.
    Running,
}

/// A container that is neither ready nor done, nor merely waiting for its turn.
pub struct Container<'a> {
    pub problem: Problem,
    status: &'a Value,
    is_init: bool,
    /// As the manifest spells it.
    image: &'a str,
}

/// Init containers come first. With `must_end`, a container that runs is not done.
pub fn of(pod: &Value, must_end: bool) -> Vec<Container<'_>> {
    let mut found = Vec::new();
    for (specs, statuses, is_init) in [
        (
            "/spec/initContainers",
            "/status/initContainerStatuses",
            true,
        ),
        ("/spec/containers", "/status/containerStatuses", false),
    ] {
        for status in pod.items(statuses) {
            let mut specs = pod.items(specs).iter();
            let spec = specs.find(|spec| spec["name"] == status["name"]);
            found.extend(
                problem(status, must_end && !is_init).map(|problem| Container {
                    problem,
                    status,
                    is_init,
                    image: spec.unwrap_or(status).text("/image"),
                }),
            );
        }
    }
    found
}

fn problem(status: &Value, must_end: bool) -> Option<Problem> {
    let state = &status["state"];
    if state["terminated"].is_object() {
        return (count(state, "/terminated/exitCode") != 0).then_some(Problem::Exited);
    }
    if state["running"].is_object() {
        let problem = match count(status, "/lastState/terminated/exitCode") {
            0 => Problem::Running,
            _ => Problem::Exited,
        };
        return (must_end || status["ready"] != true).then_some(problem);
    }
    match state.text("/waiting/reason") {
        "" | "ContainerCreating" | "PodInitializing" => None,
        "CrashLoopBackOff" => Some(Problem::Exited),
        "RunContainerError" if status["lastState"]["terminated"].is_object() => {
            Some(Problem::Exited)
        }
        "RegistryUnavailable" | "SignatureValidationFailed" => Some(Problem::CannotPull),
        reason if reason.contains("Image") => Some(Problem::CannotPull),
        _ => Some(Problem::CannotStart),
    }
}

impl<'a> Container<'a> {
    pub fn name(&self) -> &'a str {
        self.status.text("/name")
    }

    pub fn title(&self) -> String {
        let init = if self.is_init { "init " } else { "" };
        format!("{init}container {}", self.name())
    }

    pub fn restarts(&self) -> i64 {
        count(self.status, "/restartCount")
    }

    pub fn is_running(&self) -> bool {
        self.status["state"]["running"].is_object()
    }

    /// Why the container waits, such as `CrashLoopBackOff`, or nothing.
    pub fn waiting_reason(&self) -> &'a str {
        self.status.text("/state/waiting/reason")
    }

    fn ending(&self) -> &'a Value {
        match &self.status["state"]["terminated"] {
            Value::Null => &self.status["lastState"]["terminated"],
            ending => ending,
        }
    }

    /// Whether the runtime could not start its command. The ending's message is then the runtime's.
    fn never_ran(&self) -> bool {
        matches!(
            self.ending().text("/reason"),
            "StartError" | "ContainerCannotRun" | "ContainerStatusUnknown"
        )
    }

    pub fn has_log(&self) -> bool {
        matches!(self.problem, Problem::Exited | Problem::Running) && !self.never_ran()
    }

    /// What the container wrote as its last word, which may quote its secrets.
    pub fn termination_message(&self) -> &'a str {
        if self.has_log() {
            self.ending().text("/message")
        } else {
            ""
        }
    }

    /// A key that is equal for containers that fail alike, and stays so all through a loop of retries.
    pub fn key(&self) -> String {
        let what = match self.problem {
            Problem::Exited => count(self.ending(), "/exitCode").to_string(),
            Problem::CannotPull => self.image.to_owned(),
            Problem::CannotStart => self.waiting_reason().to_owned(),
            Problem::Running => String::new(),
        };
        format!("{} {:?} {what}", self.name(), self.problem)
    }

    /// `pull_error` is from an Event: during a back-off, an older kubelet's status lacks it.
    pub fn describe(&self, pull_error: Option<&str>) -> String {
        let (title, reason) = (self.title(), self.waiting_reason());
        let message = self.status.text("/state/waiting/message");
        match self.problem {
            Problem::Exited => self.describe_exit(),
            Problem::CannotPull => {
                let lead = format!("{title}: {reason}, image {}", self.image);
                with_message(lead, pull_error.unwrap_or(message))
            }
            Problem::CannotStart => with_message(
                format!("{title}: {reason}"),
                crate::health::without_hook_output(message),
            ),
            Problem::Running if self.is_init || self.status["ready"] == true => {
                format!("{title} is still running")
            }
            Problem::Running => format!("{title} is running, and not ready"),
        }
    }

    pub fn pulls(&self, message: &str) -> bool {
        message.starts_with(&format!("Failed to pull image {:?}", self.image))
    }

    fn describe_exit(&self) -> String {
        let ending = self.ending();
        let mut parts = Vec::new();
        if ending.is_object() {
            let code = count(ending, "/exitCode");
            parts.push(match ending.text("/reason") {
                "" | "Error" => format!("exit code {code}"),
                reason => format!("exit code {code} ({reason})"),
            });
        }
        match self.restarts() {
            0 => {}
            1 => parts.push("1 restart".into()),
            restarts => parts.push(format!("{restarts} restarts")),
        }
        parts.extend(Some(self.waiting_reason().to_owned()).filter(|text| !text.is_empty()));
        let lead = format!("{}: {}", self.title(), parts.join(", "));
        if self.never_ran() {
            with_message(lead, ending.text("/message"))
        } else {
            lead
        }
    }
}

pub fn with_message(lead: String, message: &str) -> String {
    match message.trim() {
        "" => lead,
        message => format!("{lead}: {message}"),
    }
}

//! An instance whose own webhook has no server can block the writes that would repair or remove it.

use serde_json::Value;

use crate::{
    applier::context::Context,
    cluster::unreachable_webhook,
    model::{Failure, Kind, ObjectExt, names::RECORD_ANNOTATION, printable},
};

impl Context<'_> {
    /// Adds the way out to a failure that one of the instance's webhooks caused.
    pub async fn blame_own_webhook<T>(&self, outcome: Result<T, Failure>) -> Result<T, Failure> {
        let mut failure = match outcome {
            Err(failure) => failure,
            done => return done,
        };
        let Some(name) = unreachable_webhook(&failure.message).map(str::to_owned) else {
            return Err(failure);
        };
        let address = self.new_record().address();
        let command = |configuration: Value| {
            let mut webhooks = configuration.items("/webhooks").iter();
            let is_own = configuration.annotation(RECORD_ANNOTATION) == Some(address.as_str())
                && webhooks.any(|webhook| webhook.text("/name") == name);
            let kind = configuration.text("/kind").to_lowercase();
            is_own.then(|| format!("kubectl delete {kind} {}", printable(configuration.name())))
        };
        for kind in [Kind::MutatingWebhooks, Kind::ValidatingWebhooks] {
            let found = self.cluster.list_mapped(kind.resource(), "", "", &command);
            for command in found.await.unwrap_or_default() {
                failure.message += &format!(
                    "\nthe instance's own webhook does not answer. To get past it, run: {command}"
                );
            }
        }
        Err(failure)
    }
}

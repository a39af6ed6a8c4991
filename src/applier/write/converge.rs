//! Bringing a stored object to where a create would end. Dry runs tell whether a server-side apply
//! gets there. If it does not, the object is replaced.
//!
//! | Case | What an apply alone would do |
//! |---|---|
//! | A list repeats a key, as in `env` or `ports` | Refuse it |
//! | `strategy` becomes `Recreate`, or a volume gets a source | Refuse it, because the old default remains |
//! | `serviceAccountName` is dropped | Restore it from the deprecated `serviceAccount` |
//! | An image stops being `latest`, or a NetworkPolicy gets `egress` | Keep `imagePullPolicy` or `policyTypes` |
//! | A Secret that kubectl applied with `stringData` is adopted | Keep the keys that the manifest drops |
//! | A custom resource drops a map in which admission generates a value | Have it generated again |
//! | A manifest moves to a new `apiVersion` and drops a field | Keep it, if the old version is not served |
//!
//! Only one write changes the object, so a workload rolls out once. An object whose manifest has not
//! changed is not examined for old defaults.

use serde_json::Value;

use crate::{
    applier::write::send::{Sender, Verb},
    cluster::{ApiError, Refusal},
    model::ObjectExt,
    plan::{
        redact::diff::Difference,
        update::{
            blocking,
            fields::{Node, Owner, Path},
            generated,
            replacement::{self, Replacement},
        },
        write::{
            ownership,
            step::{Current, Fields},
        },
    },
};

pub struct Upgrade<'a> {
    pub sender: Sender<'a>,
    pub current: &'a Current,
    /// The manifest as it is sent.
    pub object: &'a Value,
    pub live: &'a Value,
}

type Outcome = Result<Value, ApiError>;

/// The request that ends where a create would, and what its dry run gave.
pub struct Converged {
    pub verb: Verb,
    pub object: Value,
    pub result: Value,
    /// The object that a replace may overwrite.
    pub live: Value,
}

impl Converged {
    pub fn is_plain_apply(&self, manifest: &Value) -> bool {
        self.verb == Verb::Apply && self.object == *manifest
    }
}

impl Upgrade<'_> {
    /// Sends only dry runs.
    pub async fn run(&self) -> Result<Converged, ApiError> {
        if replacement::needs_an_address(self.object, self.live) {
            let cause = "spec.clusterIP: a headless Service cannot be given an address";
            return Err(ApiError::refused(Refusal::Immutable, cause));
        }
        let applied: Outcome = self.sender.dry().send(Verb::Apply, self.object).await;
        let Some(object) = self.with_generated(&applied) else {
            return self.converge(applied).await;
        };
        let applied = self.sender.dry().send(Verb::Apply, &object).await;
        let object = &object;
        Upgrade { object, ..*self }.converge(applied).await
    }

    /// The manifest with what others gave a custom resource's lists, if an apply loses that.
    fn with_generated(&self, applied: &Outcome) -> Option<Value> {
        if !self.sender.resource.kind.is_custom() {
            return None;
        }
        let Sender { writer, step, .. } = self.sender;
        let manager = writer.instance.manager();
        let writers = Node::of(
            &step.managed_fields(self.current, self.live, self.live, &manager),
            &manager,
        );
        // What is taken over has no earlier manifest, unless kubectl left one.
        let is_taken_over = self.current.fields != Fields::Ours;
        let known = (step.earlier_manifest())
            .or_else(|| ownership::last_applied(self.live).filter(|_| is_taken_over));
        let rules = generated::Rules {
            reverts_edits: writer.options.revert_edits,
            knows_items: known.is_some() && !step.follows_a_kill,
        };
        let carried = |earlier: &Value, from: &Value| {
            generated::carried_over(self.object, earlier, from, &writers, rules)
        };
        let earlier = known.or_else(|| is_taken_over.then(|| self.object.clone()))?;
        let object = carried(&earlier, self.live);
        let after = applied.as_ref().unwrap_or(self.object);
        (object != *self.object && object != carried(self.object, after)).then_some(object)
    }

    /// A custom resource's `applied` result, with the values that admission would otherwise make anew.
    fn with_dropped_maps(&self, applied: &Value) -> Option<Value> {
        let step = self.sender.step;
        let earlier = (step.earlier.as_ref()).filter(|_| self.sender.resource.kind.is_custom())?;
        let mut restored = applied.clone();
        generated::restore_dropped_maps(&mut restored, self.object, &earlier.open(), self.live);
        Some(restored)
    }

    /// `applied` is the dry run of a server-side apply.
    async fn converge(&self, applied: Outcome) -> Result<Converged, ApiError> {
        let Sender { writer, step, .. } = self.sender;
        let restored = (applied.as_ref().ok()).and_then(|applied| self.with_dropped_maps(applied));
        let stored = match &applied {
            Ok(applied) => restored.as_ref().unwrap_or(applied),
            Err(error) if error.is_about_content() => self.live,
            Err(error) => return Err(error.clone()),
        };
        let manager = writer.instance.manager();
        let rules = step.rules(self.current, self.live, &manager, writer.options);
        let reverts = rules.reverts_edits;
        let entries = step.managed_fields(self.current, stored, self.live, &manager);
        let replacement =
            Replacement::new(self.object, stored, entries, rules).allocated_as_in(self.live);
        let mut kept = replacement.usual();
        let is_enough = |result: &Value| {
            let is_same = |applied: &Value| Difference::is_none_between(applied, result);
            !reverts && applied.as_ref().is_ok_and(is_same)
        };
        if kept.iter().all(|kept| *kept) && is_enough(stored) {
            return Ok(self.by_apply(stored));
        }
        let mut result = self.try_out(&replacement, &kept).await;
        if !result.as_ref().is_ok_and(is_enough) {
            let may_apply = applied.is_ok() && !reverts;
            match self
                .refine(&replacement, &mut kept, result, may_apply)
                .await
            {
                Some(refined) => result = refined,
                None => return Ok(self.by_apply(stored)),
            }
        }
        match (result, &applied) {
            (Ok(result), _) if is_enough(&result) => Ok(self.by_apply(stored)),
            (Ok(result), _) => {
                self.warn_of_removals(&replacement, &kept);
                Ok(Converged {
                    verb: Verb::Replace,
                    object: replacement.build(&kept),
                    result,
                    live: self.live.clone(),
                })
            }
            (Err(error), Ok(_)) if error.is_forbidden() && !reverts => {
                writer.context.warn(format!(
                    "{} may keep values of its earlier version, since it cannot be replaced: {error}",
                    step.object()
                ));
                Ok(self.by_apply(stored))
            }
            (Err(error), Err(first)) if error.is_forbidden() => Err(first.clone()),
            (Err(error), Err(first)) => Err(error.unless_malformed(first.clone())),
            (Err(error), Ok(_)) => Err(error),
        }
    }

    fn by_apply(&self, result: &Value) -> Converged {
        Converged {
            verb: Verb::Apply,
            object: self.object.clone(),
            result: result.clone(),
            live: Value::Null,
        }
    }

    /// Drops what blocks the manifest, and keeps what a create would get too. `None` if nothing shows
    /// that a refused replacement would be better than the apply.
    async fn refine(
        &self,
        replacement: &Replacement<'_>,
        kept: &mut Vec<bool>,
        mut result: Outcome,
        may_apply: bool,
    ) -> Option<Outcome> {
        if !may_apply {
            result = self.unblock(replacement, kept, result).await;
        }
        let lost = replacement.lost(result.as_ref().ok());
        match &result {
            Ok(_) if lost.is_empty() => return Some(result),
            Err(error) if error.refusal == Refusal::Stale || error.is_transient() => {
                return Some(result);
            }
            _ => {}
        }
        let fresh = self.fresh().await.ok();
        let comes_with_create =
            |at: &usize| replacement.comes_with_create(*at, result.as_ref().ok(), fresh.as_ref());
        let restored: Vec<_> = lost.into_iter().filter(comes_with_create).collect();
        if let Ok(best) = result {
            return Some(self.add_back(replacement, kept, &restored, best).await);
        } else if fresh.is_none() {
            return (!may_apply).then_some(result);
        }
        restored.iter().for_each(|&at| kept[at] = true);
        if may_apply && kept.iter().all(|kept| *kept) {
            return None;
        }
        if !restored.is_empty() {
            result = self.try_out(replacement, kept).await;
            if !may_apply {
                result = self.unblock(replacement, kept, result).await;
            }
        }
        // A Job's template, for one, is immutable, so only a create accepts such a change.
        Some(result.map_err(|error| match error.refusal {
            Refusal::Invalid => ApiError {
                refusal: Refusal::Immutable,
                ..error
            },
            _ => error,
        }))
    }

    /// If the manifest is valid without the fields of others, drops those that block it and may go.
    /// Fails, with `kept` as it was, if one may not.
    async fn unblock(
        &self,
        replacement: &Replacement<'_>,
        kept: &mut Vec<bool>,
        result: Outcome,
    ) -> Outcome {
        let theirs: Vec<_> = replacement.theirs().collect();
        let refused = match result {
            Err(error) if error.refusal == Refusal::Invalid && !theirs.is_empty() => error,
            result => return result,
        };
        let mut fewer = kept.clone();
        theirs.iter().for_each(|&(at, ..)| fewer[at] = false);
        let best = match self.try_out(replacement, &fewer).await {
            Err(error) if error.refusal != Refusal::Stale => return Err(refused),
            best => best?,
        };
        let Sender { writer, step, .. } = self.sender;
        let earlier = step.earlier_manifest();
        let earlier = earlier.as_ref().unwrap_or(self.object);
        let (mut expendable, mut protected) = (Vec::new(), Vec::new());
        for &(at, path, owner) in &theirs {
            if blocking::may_go(path, owner, earlier, self.live, writer.options.revert_edits) {
                expendable.push(at);
            } else {
                protected.push(at);
            }
        }
        let best = self
            .add_back(replacement, &mut fewer, &protected, best)
            .await?;
        let blockers: Vec<(&Path, &Owner)> = (theirs.iter())
            .filter(|(at, ..)| protected.contains(at) && !fewer[*at])
            .map(|&(_, path, owner)| (path, owner))
            .collect();
        if !blockers.is_empty() {
            return Err(ApiError {
                message: format!("{refused}. {}", blocking::advice(&blockers, self.live)),
                refusal: Refusal::Other,
                ..refused
            });
        }
        *kept = fewer;
        self.add_back(replacement, kept, &expendable, best).await
    }

    /// Keeps as many of these extras as the server accepts. `best` is the result without them.
    async fn add_back(
        &self,
        replacement: &Replacement<'_>,
        kept: &mut Vec<bool>,
        extras: &[usize],
        mut best: Value,
    ) -> Outcome {
        let mut open = vec![extras];
        while let Some(some) = open.pop().filter(|some| !some.is_empty()) {
            let mut more = kept.clone();
            some.iter().for_each(|&at| more[at] = true);
            match self.try_out(replacement, &more).await {
                Ok(better) => (*kept, best) = (more, better),
                Err(error) if error.refusal != Refusal::Invalid => return Err(error),
                Err(_) if some.len() > 1 => open.extend(some.rchunks(some.len() / 2)),
                Err(_) => {}
            }
        }
        Ok(best)
    }

    fn warn_of_removals(&self, replacement: &Replacement<'_>, kept: &[bool]) {
        for (_, path, owner) in replacement.theirs().filter(|(at, ..)| !kept[*at]) {
            self.sender.writer.context.warn(format!(
                "{} loses what {owner} set, since it conflicts with the manifest: {path}",
                self.sender.step.object(),
            ));
        }
    }

    /// What a create gives. A dry run needs a name that is free, and no longer than the kind allows.
    async fn fresh(&self) -> Outcome {
        let (mut object, name) = (self.object.clone(), self.object.name());
        let start = name.chars().take(name.chars().count().saturating_sub(6));
        let end = std::iter::repeat_with(fastrand::lowercase).take(6);
        let name: String = start.chain(end).collect();
        object.put(&["metadata", "name"], name);
        object.take_out(&["metadata", "uid"]);
        self.sender.dry().send(Verb::Create, &object).await
    }

    async fn try_out(&self, replacement: &Replacement<'_>, kept: &[bool]) -> Outcome {
        let object = replacement.build(kept);
        self.sender.dry().replace(object, self.live).await
    }
}

//! A chart's values from one run to the next, by Helm's rules.

use crate::{
    model::{
        Failure, Reason,
        record::{Outcome, Record},
        revision::{Revision, RevisionInfo, Values},
    },
    plan::{
        Plan,
        bundle::{Bundle, Input},
        record::history,
    },
};

/// What a run takes from the last one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reuse {
    /// The user's values, unless the run gives any.
    #[default]
    UnlessGiven,
    /// `--reset-values`.
    Nothing,
    /// `--reset-then-reuse-values`: the user's values, under the run's.
    Given,
    /// `--reuse-values`: the chart's defaults too.
    All,
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub gives_values: bool,
    pub reuse: Reuse,
}

impl Request {
    pub fn builds_on_the_last(self) -> bool {
        match self.reuse {
            Reuse::UnlessGiven => !self.gives_values,
            Reuse::Nothing => false,
            Reuse::Given | Reuse::All => true,
        }
    }
}

/// The values that the instance runs with.
#[derive(Debug, PartialEq)]
pub enum Last {
    /// It has none, or is no chart's.
    Nothing,
    Stored(Values),
    Unknown,
}

impl Last {
    pub fn stored(&self) -> Option<&Values> {
        match self {
            Self::Stored(values) => Some(values),
            Self::Nothing | Self::Unknown => None,
        }
    }
}

/// The revision whose values count: the last that succeeded, or else the last.
pub fn source(record: &Record) -> Option<&RevisionInfo> {
    let info = record.last_good_revision().or(record.revisions.last());
    info.filter(|info| {
        info.outcome != Outcome::Succeeded || record.last_success_is_unstored != Some(true)
    })
}

/// `revision` is the content of [`source`], if that could be read.
pub fn last(record: &Record, revision: Option<&Revision>) -> Last {
    let is_a_charts =
        record.release.is_some() && (record.installed || !record.revisions.is_empty());
    match revision.and_then(|revision| revision.release.as_ref()?.values.clone()) {
        Some(values) => Last::Stored(values),
        None if is_a_charts && !record.has_no_values => Last::Unknown,
        None => Last::Nothing,
    }
}

/// Whether a revision is due for the chart or its values, whether or not an object changes.
pub fn are_new(bundle: &Bundle, last: &Last, record: &Record) -> bool {
    let manifests = (bundle.plain.iter().chain(&bundle.hooks)).map(|wanted| &wanted.manifest);
    let mut release = bundle.release.clone().unwrap_or_default();
    history::drop_what_quotes_far_secrets(&mut release, manifests, &record.namespace);
    release.values.as_ref() != last.stored()
        || source(record).is_none_or(|info| info.chart != bundle.chart)
}

/// For a run that could not reuse the last values. It stores none, and objects that lack Helm's marks
/// stay as they are, since the marks alone would be a change.
pub fn leave_unknown(input: &mut Input, record: &Record) {
    if record.reserved_release.is_none() {
        (input.marks, input.release) = (None, None);
    } else if let Some(release) = &mut input.release {
        release.values = None;
    }
}

/// A run that could not reuse the last values may go on only if it does nothing.
pub fn check(bundle: &Bundle, plan: &Plan, record: &Record) -> Result<(), Failure> {
    if !bundle.lacks_values || !(plan.changes || plan.steps.iter().any(|step| step.hook.is_some()))
    {
        return Ok(());
    }
    let cause = format!(
        "the values of {} are in no revision that you can read, so this run would reset them: give all of them again, or add --reset-values to use the chart's defaults",
        record.instance
    );
    Err(Failure::refusal(Reason::Conflict, cause))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::revision::Release;

    #[test]
    fn a_run_builds_on_the_last_values_as_under_helm() {
        for (reuse, expected) in [
            (Reuse::UnlessGiven, [true, false]),
            (Reuse::Nothing, [false, false]),
            (Reuse::Given, [true, true]),
            (Reuse::All, [true, true]),
        ] {
            let builds = [false, true].map(|gives_values| {
                Request {
                    gives_values,
                    reuse,
                }
                .builds_on_the_last()
            });
            assert_eq!(builds, expected, "{reuse:?}");
        }
    }

    #[test]
    fn values_are_unknown_only_where_a_chart_may_have_had_some() {
        for (is_chart, installed, has_no_values, is_stored, expected) in [
            (true, true, false, true, Last::Stored(Values::default())),
            (true, true, false, false, Last::Unknown),
            (true, true, true, false, Last::Nothing),
            (true, false, false, false, Last::Nothing),
            (false, true, false, false, Last::Nothing),
        ] {
            let record = Record {
                release: is_chart.then(|| "r".to_owned()),
                installed,
                has_no_values,
                ..Record::new(
                    "a".parse().unwrap(),
                    "n".into(),
                    "key".into(),
                    jiff::Timestamp::UNIX_EPOCH,
                )
            };
            let release = Release {
                values: is_stored.then(Values::default),
                ..Release::default()
            };
            let revision = Revision {
                manifests: Vec::new(),
                spared: Vec::new(),
                release: Some(release),
            };
            assert_eq!(last(&record, Some(&revision)), expected);
        }
    }
}

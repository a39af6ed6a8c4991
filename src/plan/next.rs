//! Which stages still run once one has failed.

use crate::plan::{
    Plan, Stage,
    event::Event,
    hooks::annotations::When,
    options::{Command, Options},
};

/// What becomes of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Run,
    /// Its objects are reported `skipped`.
    Skip,
    /// It is passed over in silence: a prune that never began has nothing to report.
    Pass,
}

/// How far a run has come.
pub struct Course {
    command: Command,
    /// A diff goes on after a refusal, to show all that would be refused.
    shows_every_fault: bool,
    /// A custom resource could not be read, and the removal may include its operator.
    is_held: bool,
    /// A member could not be read, so a post-delete hook may clear away what that needs.
    has_unread_members: bool,
    /// A rollback could not bring back an object, whose successor may be among those to prune.
    pub lacks_an_object: bool,
    pub has_failed: bool,
    is_removing: bool,
}

impl Course {
    pub fn new(plan: &Plan, options: &Options) -> Self {
        Self {
            command: options.command,
            shows_every_fault: options.is_diff,
            is_held: plan.removal.is_held,
            has_unread_members: Event::outcome(&plan.removal.notes).is_err(),
            lacks_an_object: false,
            has_failed: false,
            is_removing: options.command.deletes(),
        }
    }

    /// `when` is the place in the run of the stage's hook, if it has one.
    pub fn next(&mut self, stage: &Stage, when: Option<When>) -> Next {
        let is_removal = matches!(stage, Stage::Remove(_));
        self.is_removing |= is_removal && !self.has_failed;
        let is_post_delete = self.command.deletes() && when == Some(When::After);
        if (is_removal && self.is_removing && (self.is_held || self.lacks_an_object))
            || (is_post_delete && self.has_unread_members)
        {
            Next::Skip
        } else if !self.has_failed || (self.shows_every_fault && matches!(stage, Stage::Write(_))) {
            Next::Run
        } else if is_removal && !self.is_removing {
            Next::Pass
        } else {
            Next::Skip
        }
    }

    /// In a rollback, an object that cannot go back does not stop the others.
    pub fn fail(&mut self, stage: &Stage) {
        let goes_on = matches!(
            (self.command, stage),
            (Command::Rollback(_), Stage::Write(_))
        );
        self.has_failed |= !goes_on;
    }

    /// Whether the run reports what its removal keeps.
    pub fn concludes_removal(&self) -> bool {
        self.is_removing || !self.has_failed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_ends_all_but_a_rollback_and_a_diff() {
        use Next::*;
        let (write, remove) = (Stage::Write(vec![]), Stage::Remove(vec![]));
        let stages = [
            write.clone(),
            Stage::Await(None),
            write,
            remove.clone(),
            remove,
        ];
        for (command, is_diff, failing, expected) in [
            (Command::Apply, false, 0, [Run, Skip, Skip, Pass, Pass]),
            (Command::Apply, true, 0, [Run, Skip, Run, Pass, Pass]),
            (Command::Apply, false, 3, [Run, Run, Run, Run, Skip]),
            (Command::Rollback(1), false, 0, [Run; 5]),
            (Command::Rollback(1), false, 1, [Run, Run, Skip, Pass, Pass]),
            (Command::Delete, false, 0, [Run, Skip, Skip, Skip, Skip]),
        ] {
            let options = Options {
                is_diff,
                ..Options::of(command)
            };
            let mut course = Course::new(&Plan::default(), &options);
            let taken = std::array::from_fn(|at| {
                let next = course.next(&stages[at], None);
                if at == failing {
                    course.fail(&stages[at]);
                }
                next
            });
            assert_eq!(taken, expected, "{command:?} failing at {failing}");
        }
    }
}

//! Whether the record outlasts a delete. It does while a later delete has something to find.

pub struct Ending {
    pub has_failed: bool,
    /// The plan spares a member, or a guard keeps one that a later delete could remove.
    pub keeps_members: bool,
    /// How many claims of the instance's StatefulSets remain. `None` if they could not be listed.
    pub claims_left: Option<usize>,
    /// How many of those came after the plan.
    pub unplanned_claims: usize,
    /// The inventory still lists a claim or a volume.
    pub lists_data: bool,
    pub is_stored: bool,
}

impl Ending {
    /// With `--volumes`, a claim that stays has a keep mark, and no later delete would remove it.
    pub fn keeps_record(&self, deletes_volumes: bool) -> bool {
        let Some(claims_left) = self.claims_left else {
            return true;
        };
        let has_data = if deletes_volumes {
            self.unplanned_claims > 0
        } else {
            claims_left > 0 || self.lists_data
        };
        self.has_failed || self.keeps_members || (has_data && self.is_stored)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_record_stays_while_there_is_something_to_find() {
        let clean: fn(&mut Ending) = |_| {};
        for (change, expected) in [
            (clean, [false, false]),
            (|ending| ending.has_failed = true, [true, true]),
            (|ending| ending.keeps_members = true, [true, true]),
            (|ending| ending.claims_left = None, [true, true]),
            (|ending| ending.claims_left = Some(1), [true, false]),
            (|ending| ending.lists_data = true, [true, false]),
            (
                |ending| (ending.claims_left, ending.unplanned_claims) = (Some(1), 1),
                [true, true],
            ),
        ] {
            let mut ending = Ending {
                has_failed: false,
                keeps_members: false,
                claims_left: Some(0),
                unplanned_claims: 0,
                lists_data: false,
                is_stored: true,
            };
            change(&mut ending);
            assert_eq!(
                [false, true].map(|volumes| ending.keeps_record(volumes)),
                expected
            );
        }
    }
}

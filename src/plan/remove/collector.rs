//! What Kubernetes' garbage collector deletes with an owner.

use std::collections::HashSet;

use crate::model::Metadata;

/// Whether the garbage collector takes an object once those in `going` are gone.
pub fn is_collected(object: &Metadata, going: &HashSet<String>) -> bool {
    let owners = &object.owner_references;
    !owners.is_empty() && owners.iter().all(|owner| going.contains(&owner.uid))
}

/// Adds to `going` the UID of every object that the garbage collector will take with those in it.
pub fn add_descendants<'a>(
    going: &mut HashSet<String>,
    objects: impl Iterator<Item = &'a Metadata> + Clone,
) {
    loop {
        let before = going.len();
        for object in objects.clone() {
            if !going.contains(&object.uid) && is_collected(object, going) {
                going.insert(object.uid.clone());
            }
        }
        if going.len() == before {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_descendant_has_no_owner_that_stays() {
        let object = |uid, owners: &[&str]| {
            let owners: Vec<_> = owners.iter().map(|uid| json!({"uid": uid})).collect();
            Metadata::of(&json!({"metadata": {"uid": uid, "ownerReferences": owners}}))
        };
        let objects = [
            object("pod", &["set"]),
            object("set", &["root"]),
            object("shared", &["root", "other"]),
            object("other", &[]),
        ];
        let mut going = HashSet::from(["root".to_owned()]);
        add_descendants(&mut going, objects.iter());
        assert_eq!(going, ["root", "set", "pod"].map(str::to_owned).into());
    }
}

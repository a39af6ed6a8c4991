//! How much one run reads. `docs/reference.md` states the main figures.
//!
//! Dense input takes far more memory than its text. On Linux with glibc, 39 MB peaks at 300 MB as 1,000
//! objects that each have a list of `{a: 1}`, at 710 MB as one such object, and at 1,110 MB as one object
//! with a list of `"a"`. `apply` and `diff` refuse the last two, which no API server would take.

pub const MAX_BYTES: usize = 128 << 20;
pub const MAX_OBJECTS: usize = 100_000;
/// Scalars, lists and maps. Each takes far more memory than its text.
pub const MAX_VALUES: usize = 10_000_000;
/// The API server's own limit.
pub const MAX_DEPTH: usize = 10_000;
/// In one document: the values that anchors hold and aliases repeat.
pub const MAX_COPIED_VALUES: usize = 1_000_000;
/// In one document: spots that only YAML 1.1 allows. It is parsed again for each.
pub const MAX_RESPELLINGS: usize = 100;

/// A request holds at most 3 MiB, and in JSON a value takes at least two bytes.
pub const MAX_VALUES_IN_REQUEST: usize = (3 << 20) / 2;
/// Past this many values, lists and maps are stashed. That is slower, and far smaller.
const MAX_PLAIN_VALUES: usize = 500_000;

/// What all files so far have used. What aliases repeat counts as if it were written out.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    bytes: usize,
    values: usize,
    objects: usize,
}

impl Budget {
    /// One that stashes from the first value on.
    #[cfg(any(test, fuzzing))]
    pub fn crowded() -> Self {
        Self {
            values: MAX_PLAIN_VALUES,
            ..Self::default()
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.values > MAX_PLAIN_VALUES
    }

    pub fn bytes_left(&self) -> usize {
        MAX_BYTES.saturating_sub(self.bytes)
    }

    pub fn is_exceeded(&self) -> bool {
        self.bytes > MAX_BYTES || self.values > MAX_VALUES || self.objects > MAX_OBJECTS
    }

    pub fn spend_bytes(&mut self, count: usize) -> Result<(), String> {
        self.bytes = self.bytes.saturating_add(count);
        check(self.bytes > MAX_BYTES, MAX_BYTES >> 20, "MiB")
    }

    pub fn spend_values(&mut self, count: usize) -> Result<(), String> {
        self.values += count;
        check(self.values > MAX_VALUES, MAX_VALUES, "values")
    }

    pub fn spend_object(&mut self) -> Result<(), String> {
        self.objects += 1;
        check(self.objects > MAX_OBJECTS, MAX_OBJECTS, "objects")
    }
}

fn check(is_exceeded: bool, limit: usize, unit: &str) -> Result<(), String> {
    if is_exceeded {
        Err(over(limit, unit))
    } else {
        Ok(())
    }
}

fn over(limit: usize, unit: &str) -> String {
    format!("the input is over the limit of {limit} {unit}: split it among several instances")
}

pub fn too_many_objects() -> String {
    over(MAX_OBJECTS, "objects")
}

pub fn too_deep() -> String {
    format!("this is nested deeper than the limit of {MAX_DEPTH} levels: flatten it")
}

//! Manifest text to objects and back. No I/O.
//!
//! A file's text is cut into documents where kubectl cuts it. A library parses each, and `tree`
//! builds its value, with scalars read as kubectl reads them: by YAML 1.1. `objects` then unpacks
//! lists and checks the fields that every object has. No message quotes a value, which could be a
//! Secret's.
//!
//! Text is UTF-8, or UTF-16 with a byte-order mark. A `List` stands for its items. The `Pulled:` and
//! `Digest:` lines that `helm template` prints before an OCI chart are skipped. As in kubectl, `<<`
//! overrides the keys written above it. Beyond the differences in `docs/reference.md`:
//!
//! | Input | kubectl | earmark |
//! |---|---|---|
//! | Invalid text in `!!binary`; half a surrogate pair in JSON | Puts U+FFFD in its place | Refuses it |
//! | A document after `...`, or after `---` in a file with CR line ends | Loses it | Reads it |
//! | An alias as a key with no space before the colon; U+2028 or U+2029 beside white space | Reads it | Refuses it |
//! | Some valid YAML 1.2, such as `[::1]`; lists inside lists | Refuses it | Reads it |

mod clean;
mod dialect;
mod json;
mod kinds;
mod limits;
mod list;
mod objects;
mod pairs;
mod portable;
#[cfg(any(test, fuzzing))]
mod properties;
mod read;
mod scalar;
mod stash;
mod tree;
mod write;
mod yaml;

pub use clean::{remove_keys, strip_server_fields};
pub use kinds::resources_of;
pub use limits::{MAX_DEPTH, MAX_VALUES_IN_REQUEST};
pub use list::write_json_list;
pub use pairs::Pairs;
pub use portable::make_portable;
#[cfg(fuzzing)]
pub use properties::fuzz_reader;
pub use read::Reader;
pub use stash::Stash;
pub use write::{to_json_list, to_yaml, to_yaml_stream, write_yaml_stream};

/// More than this many errors, or warnings, would only bury the first.
const MAX_REMARKS: usize = 50;

/// An error or a warning about one line of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Remark {
    line: usize,
    text: String,
}

impl Remark {
    fn new(line: usize, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { line, text }
    }
}

fn count_lines(text: &str) -> usize {
    text.bytes().filter(|&byte| byte == b'\n').count()
}

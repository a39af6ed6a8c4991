//! Helm prints each rendered file under a `# Source:` line. No I/O.

use memchr::{memchr, memmem};

use crate::bundle::Reader;

const MARKER: &[u8] = b"---\n# Source: ";

/// One rendered file, or a part of one.
#[derive(Debug, PartialEq)]
pub struct Source<'a> {
    /// Empty where a post-renderer has dropped the comment.
    pub path: &'a str,
    /// A file of `crds/` is as its author saved it, and need not be UTF-8.
    pub content: &'a [u8],
}

impl Source<'_> {
    /// `shown` is what `helm show crds` printed. A file of `crds/` that was itself rendered once has
    /// `# Source:` lines of its own.
    pub fn is_in_crds(&self, shown: &[u8]) -> bool {
        let mut folders = self.path.split('/').skip(1).step_by(2);
        folders.find(|name| *name != "charts") == Some("crds")
            || memmem::find(shown, format!("# Source: {}\n", self.path).as_bytes()).is_some()
    }
}

pub fn read(sources: &[Source<'_>]) -> Reader {
    let mut reader = Reader::default();
    for Source { path, content } in sources {
        let name = if path.is_empty() { "the chart" } else { path };
        reader.read(&format!("{name} (rendered)"), content);
    }
    reader
}

pub fn split(printed: &[u8]) -> Vec<Source<'_>> {
    let is_line_start = |at: &usize| *at == 0 || printed[..*at].ends_with(b"\n");
    let mut bounds = vec![0];
    bounds.extend(memmem::find_iter(printed, MARKER).filter(is_line_start));
    bounds.push(printed.len());
    let parts = bounds.windows(2).map(|pair| &printed[pair[0]..pair[1]]);
    let source = |part| {
        named(part).unwrap_or(Source {
            path: "",
            content: part,
        })
    };
    parts
        .map(source)
        .filter(|own| !own.content.is_empty())
        .collect()
}

fn named(part: &[u8]) -> Option<Source<'_>> {
    let rest = part.strip_prefix(MARKER)?;
    let end = memchr(b'\n', rest)?;
    Some(Source {
        path: str::from_utf8(&rest[..end]).ok()?,
        content: &rest[end + 1..],
    })
}

/// Whether `helm show crds` printed more than the chart's own files.
pub fn has_more_than(shown: &[u8], own: &[Source<'_>]) -> bool {
    let lines = |content: &[u8]| {
        (content.split(|byte| *byte == b'\n'))
            .filter(|line| !matches!(line.trim_ascii(), b"" | b"---"))
            .count()
    };
    lines(shown) > own.iter().map(|file| lines(file.content)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_keeps_its_last_line_break() {
        let printed = b"a: 1\n---\n# Source: c/b.yaml\nb: |\n  ---\n# Source: no\n---\n# Source: c/d.yaml\nd: 1\n";
        let sources: Vec<_> = (split(printed).iter().map(|own| (own.path, own.content))).collect();
        let expected = [
            ("", "a: 1\n"),
            ("c/b.yaml", "b: |\n  ---\n# Source: no\n"),
            ("c/d.yaml", "d: 1\n"),
        ];
        assert_eq!(
            sources,
            expected.map(|(path, text)| (path, text.as_bytes()))
        );
    }

    #[test]
    fn only_the_crds_folder_of_a_chart_or_subchart_counts() {
        for (path, expected) in [
            ("shop/crds/a.yaml", true),
            ("shop/charts/db/charts/x/crds/more/a.yaml", true),
            ("upstream/templates/crd.yaml", true),
            ("shop/templates/crds/a.yaml", false),
            ("shop/templates/x/crds/a.yaml", false),
            ("crds/templates/a.yaml", false),
            ("shop/charts/crds/templates/a.yaml", false),
        ] {
            let shown = b"# Source: upstream/templates/crd.yaml\n";
            assert_eq!(
                Source { path, content: b"" }.is_in_crds(shown),
                expected,
                "{path}"
            );
        }
    }
}

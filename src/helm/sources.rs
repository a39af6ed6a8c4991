//! Helm prints each rendered file under a `# Source:` line. No I/O.

use crate::bundle::Reader;

const MARKER: &str = "---\n# Source: ";

/// One rendered file, or a part of one.
#[derive(Debug, PartialEq)]
pub struct Source<'a> {
    /// Empty where a post-renderer has dropped the comment.
    pub path: &'a str,
    pub text: &'a str,
}

impl Source<'_> {
    pub fn read_into(&self, reader: &mut Reader) {
        let name = if self.path.is_empty() {
            "the chart"
        } else {
            self.path
        };
        reader.read(&format!("{name} (rendered)"), self.text.as_bytes());
    }

    /// `shown` is what `helm show crds` printed. A file of `crds/` that was itself rendered once has
    /// `# Source:` lines of its own.
    pub fn is_in_crds(&self, shown: &str) -> bool {
        let mut folders = self.path.split('/').skip(1).step_by(2);
        folders.find(|name| *name != "charts") == Some("crds")
            || shown.contains(&format!("# Source: {}\n", self.path))
    }
}

pub fn split(printed: &str) -> Vec<Source<'_>> {
    let is_line_start = |at: &usize| *at == 0 || printed[..*at].ends_with('\n');
    let starts = printed.match_indices(MARKER).map(|(at, _)| at);
    let mut bounds = vec![0];
    bounds.extend(starts.filter(is_line_start));
    bounds.push(printed.len());
    let mut sources = Vec::new();
    for part in bounds.windows(2).map(|pair| &printed[pair[0]..pair[1]]) {
        let named = part
            .strip_prefix(MARKER)
            .and_then(|rest| rest.split_once('\n'));
        let (path, text) = named.unwrap_or(("", part));
        if !text.is_empty() {
            sources.push(Source { path, text });
        }
    }
    sources
}

/// Whether `helm show crds` printed more than the chart's own files.
pub fn has_more_than(shown: &str, own: &[Source<'_>]) -> bool {
    let content = |text: &str| {
        text.lines()
            .filter(|line| !["", "---"].contains(&line.trim()))
            .count()
    };
    content(shown) > own.iter().map(|file| content(file.text)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_keeps_its_last_line_break() {
        let printed = "a: 1\n---\n# Source: c/b.yaml\nb: |\n  ---\n# Source: no\n---\n# Source: c/d.yaml\nd: 1\n";
        let sources: Vec<_> = (split(printed).iter().map(|own| (own.path, own.text))).collect();
        let expected = [
            ("", "a: 1\n"),
            ("c/b.yaml", "b: |\n  ---\n# Source: no\n"),
            ("c/d.yaml", "d: 1\n"),
        ];
        assert_eq!(sources, expected);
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
            let shown = "# Source: upstream/templates/crd.yaml\n";
            assert_eq!(
                Source { path, text: "" }.is_in_crds(shown),
                expected,
                "{path}"
            );
        }
    }
}

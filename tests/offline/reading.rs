//! What is read, what is refused, and what the messages say.

use std::fs;

use crate::*;

#[test]
fn every_accepted_case_yields_its_objects() {
    let files = fs::read_dir(cases().join("read/accept")).unwrap();
    let files = files.map(|entry| entry.unwrap().path());
    let files: Vec<_> = files
        .filter(|file| file.extension().unwrap() == "yaml")
        .collect();
    assert!(!files.is_empty());
    for file in files {
        let expected = fs::read(file.with_extension("expected.json")).unwrap();
        let mut expected: Vec<Value> = serde_json::from_slice(&expected).unwrap();
        for object in &mut expected {
            object["metadata"]["labels"][LABEL] = "web".into();
        }
        assert_eq!(objects(&tag("-f").arg(&file).ok()), expected, "{file:?}");
        let yaml = earmark("tag web").stdin(fs::read(&file).unwrap()).ok();
        assert_eq!(
            objects(&tag("").stdin(yaml.stdout).ok()),
            expected,
            "{file:?}"
        );
    }
}

#[test]
fn every_refused_case_names_its_file_and_line() {
    let expected = [
        ("good-then-broken.yaml", 8, "not valid YAML"),
        ("label-value-bool.yaml", 5, "put the value in quotes"),
        ("latin1-byte.yaml", 6, "save the file as UTF-8"),
        ("missing-kind.yaml", 1, "has no kind"),
        ("separator-missing.yaml", 7, "is a `---` missing"),
        ("tab-indent.yaml", 6, "indent with plain spaces"),
    ];
    let folder = cases().join("read/refuse");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), expected.len());
    let together = refusal(tag("-f").arg(&folder));
    for (file, line, cause) in expected {
        let place = format!("{file}:{line}: ");
        refusal(tag("-f").arg(folder.join(file)))
            .stderr_has(&place)
            .stderr_has(cause);
        together.stderr_has(&place);
    }
}

#[test]
fn a_word_in_brackets_that_kubectl_reads_otherwise_is_refused() {
    let with = |value: &str| tag("").stdin(config_map("a") + &format!("spec: {value}\n"));
    for value in ["[a:]", "{a:}", "[a:, b]", "[?a]", "{b: [[c], ?a]}"] {
        refusal(with(value)).stderr_has("is ambiguous: put it in quotes");
    }
    for value in ["['a:', '?a']", "{a: }", "[a:b, a?]", "?a", "\n- [b]\n- ?a"] {
        with(value).ok();
    }
}

#[test]
fn a_repeated_key_warns_and_the_last_wins() {
    let json = r#"{"apiVersion": "v1", "kind": "A", "data": {"kind": "a",
        "kind": "b"}}"#;
    let yaml = config_map("a") + "---\n" + &config_map("b") + "data:\n  kind: a\n  kind: b\n";
    for (text, line) in [(json, 2), (&yaml, 12)] {
        let output = tag("").stdin(text).ok();
        output.stderr_has(&format!("<stdin>:{line}: the key \"kind\" is repeated"));
        assert_eq!(
            objects(&output).pop().unwrap()["data"],
            json!({"kind": "b"})
        );
    }
    let overridden = config_map("a") + "data: {<<: {k: a}, k: b}\n";
    assert_eq!(tag("").stdin(overridden).ok().stderr, "");
}

#[test]
fn nothing_is_lost_where_kubectl_would_lose_or_refuse_it() {
    let (a, b) = (config_map("a"), config_map("b"));
    for text in [
        format!("{a}...\n{b}"),
        format!("{a}---\n{b}").replace('\n', "\r"),
        format!("{a}items: [x]\n---\n{b}"),
        format!(
            "{a}---\nkind: List\nitems:\n- kind: List\n  items:\n  - {}",
            b.replace('\n', "\n    ")
        ),
    ] {
        assert_eq!(names(tag("").stdin(text)), ["a", "b"]);
    }
}

#[test]
fn a_mistake_gets_its_line_and_its_cure() {
    for (rest, line, cure) in [
        ("kind: Secret\n", 5, "is a `---` missing"),
        ("data:\n  a: {{ .Values.a }}\n", 6, "render the template"),
        ("```\n", 5, "remove the Markdown fence"),
        ("data:\n  a:\u{a0}b\n  c: d\n", 7, "no-break spaces"),
        ("---\n// note\n{\n\"a\": 1\n}\n", 8, "not `//`"),
        ("data: {a: .inf}\n", 5, "quote the value"),
        ("data: \"\x1b\"\n", 5, "U+001B"),
        ("data: &a [*a]\n", 5, "inside its own anchor"),
        ("  namespace: 2024\n", 5, "metadata.namespace is a number"),
        ("  labels: [a]\n", 5, "metadata.labels is a list"),
        ("  annotations:\n    port: 80\n", 6, "\"port\" is a number"),
        ("---\n- a\n", 6, "this is a list, not an object"),
        (
            "---\nRelease installed.\n",
            6,
            "this is text, not an object",
        ),
        ("---\nkind: A\n", 6, "has no apiVersion"),
        (
            "---\nkind: List\nitems:\n- {apiVersion: v1, kind: A}\n- a: b\n",
            9,
            "has no kind",
        ),
    ] {
        let output = refusal(tag("").stdin(config_map("a") + rest));
        output
            .stderr_has(&format!("<stdin>:{line}: "))
            .stderr_has(cure);
    }
    refusal(tag("").stdin("{\"kind\": \"A\",\n\"a\": [}"))
        .stderr_has("<stdin>:2: this is not valid JSON");
}

#[test]
fn no_message_shows_a_secrets_value() {
    let yaml = |data: &str| format!("apiVersion: v1\nkind: Secret\nstringData:\n  a: {data}\n");
    let json = |data: &str| format!(r#"{{"kind": "Secret", "stringData": {{"a": {data}}}}}"#);
    let values = [
        "\"hunter2",
        "'hunter2",
        "[hunter2",
        "{hunter2",
        "*hunter2",
        "@hunter2",
        "%hunter2",
        "|hunter2",
        "!!int hunter2",
        "!!binary hunter2",
        "!hunter2! a",
        "\"hunter2\\q\"",
        "\"a\" hunter2",
        "hunter2: b",
        "hunter2\u{1}",
        "hunter2\n b: c",
        "hunter2\n\tb: c",
        "{{ hunter2 }}",
        "{<<: hunter2}",
        "a\nhunter2",
    ];
    let texts = values
        .into_iter()
        .flat_map(|value| [yaml(value), json(value)]);
    for text in texts.chain(["hunter2".to_owned()]) {
        let output = refusal(tag("").stdin(&text));
        assert!(!output.stderr.contains("hunter2"), "{output}");
    }
    let repeated = tag("").stdin(yaml("hunter2\n  a: hunter2")).ok();
    assert!(!repeated.stderr_has("repeated").stderr.contains("hunter2"));
}

#[test]
fn what_helm_says_of_an_oci_chart_is_skipped() {
    let notice = "Pulled: registry.example/charts/shop:1.2.3\nDigest: sha256:0123abcd\n";
    let chart = |name| format!("{notice}---\n# Source: shop/a.yaml\n{}", config_map(name));
    let plain = tag("")
        .stdin(config_map("a") + "---\n" + &config_map("b"))
        .ok();
    for text in [
        chart("a") + &chart("b"),
        chart("a").replace("1.2.3", "1.2.3 # pinned") + &chart("b"),
        (chart("a") + &chart("b")).replace('\n', "\r\n"),
        format!(
            "{notice}{}---\n{}{notice}",
            config_map("a"),
            config_map("b")
        ),
    ] {
        assert_eq!(tag("").stdin(text).ok().stdout, plain.stdout);
    }
    let inside = config_map("a") + "data:\n  log: |\n    Pulled: a\n    Digest: sha256:b\n";
    let read = objects(&tag("").stdin(inside).ok());
    assert_eq!(read[0]["data"]["log"], "Pulled: a\nDigest: sha256:b\n");
    refusal(tag("").stdin(format!("{notice}---\nkind: A\n"))).stderr_has("<stdin>:4: ");
}

//! Help, completions, the command reference and man pages.

use crate::*;

fn commands() -> Vec<String> {
    let help = earmark("--help").ok().stdout;
    let rows = help.lines().take_while(|line| *line != "Options:");
    let names = rows.filter_map(|row| row.strip_prefix("  ")?.split(' ').next());
    let names = names.filter(|name| !name.is_empty());
    let names: Vec<_> = names.map(str::to_owned).collect();
    assert!(names.contains(&"tag".to_owned()), "{help}");
    names
}

#[test]
fn every_commands_help_has_an_example_of_it() {
    earmark("--help").ok().stdout_has("Examples:");
    for command in commands() {
        let help = earmark([&*command, "--help"]).ok().stdout;
        let examples = help.split_once("\nExample").unwrap_or_default().1;
        assert!(examples.contains(&format!("earmark {command}")), "{help}");
    }
}

#[test]
fn every_way_to_the_help_groups_the_commands() {
    let help = earmark("--help").ok().stdout;
    assert!(
        help.contains("Usage: earmark [OPTIONS] <COMMAND>\n"),
        "{help}"
    );
    assert!(help.contains("\n\nDelete instances:\n  delete "), "{help}");
    assert!(!help.contains('\x1b'), "{help}");
    assert_eq!(earmark("help").ok().stdout, help);
    assert_eq!(refusal(earmark("")).stderr, help);
    refusal(earmark("aply")).stderr_has("'apply'");
}

#[test]
fn the_command_reference_is_current() {
    let generated = earmark("reference").ok().stdout;
    for command in commands() {
        assert!(
            generated.contains(&format!("\n### {command}\n")),
            "{command}"
        );
    }
    let page = std::fs::read_to_string(root().join("docs/commands.md")).unwrap();
    assert!(
        page == generated,
        "run `cargo run -- reference > docs/commands.md`"
    );
}

#[test]
fn every_command_has_a_man_page() {
    let directory = tempfile::tempdir().unwrap();
    let pages = directory.path().join("man/man1");
    earmark("reference --man").arg(&pages).ok();
    let page = |name: &str| std::fs::read_to_string(pages.join(format!("{name}.1"))).unwrap();
    for command in commands() {
        assert!(page("earmark").contains(&format!("earmark\\-{command}(1)")));
        assert!(page(&format!("earmark-{command}")).contains("kubeconfig"));
    }
    assert!(page("earmark-bind-namespace").contains("require"));

    let file = pages.join("earmark.1");
    let failed = earmark("reference --man").arg(&file).code(1);
    failed.stderr_has(file.to_str().unwrap());
}

#[test]
fn completions_know_every_command() {
    let commands = commands();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = earmark(["completions", shell]).ok();
        for word in commands.iter().map(String::as_str).chain(["only-kinds"]) {
            script.stdout_has(word);
        }
    }
    let script = earmark("completions bash").ok().stdout;
    let press_tab = "COMP_WORDS=(earmark tag --skip); COMP_CWORD=2; _earmark earmark --skip tag; echo $COMPREPLY";
    assert_eq!(
        Cmd::new("bash").stdin(script + press_tab).ok().stdout,
        "--skip-kinds\n"
    );
}

#[test]
fn bad_usage_exits_2() {
    for args in [
        "",
        "no-such-command",
        "tag",
        "tag web --no-such-flag",
        "tag web -o wide",
    ] {
        refusal(earmark(args));
    }
}

#[test]
fn bad_usage_prints_the_report_that_was_asked_for() {
    for (args, list, cause) in [
        ("apply no/id -f - -o json", "objects", "no/id"),
        ("-n shop status --output=json", "objects", "<ID>"),
        (
            "adopt web --no-such-flag -ojson",
            "objects",
            "--no-such-flag",
        ),
        ("list -n no/name --output json", "instances", "no/name"),
    ] {
        let report: serde_json::Value =
            serde_json::from_str(&earmark(args).code(2).stdout).unwrap();
        assert_eq!(report[list], serde_json::json!([]), "{args}");
        assert_eq!(report["error"]["reason"], "invalid", "{args}");
        let message = report["error"]["message"].as_str().unwrap();
        assert!(message.contains(cause), "{message}");
    }
    refusal(earmark("tag no/id -o json"));
    earmark("status -o json --help").ok().stdout_has("Usage:");
}

#[test]
fn helms_spellings_get_the_right_hint() {
    for (line, hint) in [
        ("apply shop --chart c --atomic", "use --rollback-on-failure"),
        (
            "apply shop --chart c -f values.yaml",
            "values with --values",
        ),
        ("apply shop ./chart", "name a chart with --chart"),
        ("apply shop --chart c --history-max=0", "--history all"),
        ("apply shop --chart c --dry-run=server", "without a value"),
        ("apply shop --chart c --dry-run=none", "leave this flag out"),
        ("rollback shop --cleanup-on-fail", "nothing like that flag"),
        ("rollback shop --recreate-pods", "rollout restart"),
        ("list --kube-context a", "use --context"),
        ("upgrade --install shop ./chart", "earmark apply ID --chart"),
        ("install shop ./chart", "earmark apply ID --chart"),
        ("uninstall shop", "earmark delete ID"),
    ] {
        let output = earmark(line).code(2);
        assert_eq!(
            output.stderr_has(hint).stderr.matches("tip:").count(),
            1,
            "{output}"
        );
    }
}

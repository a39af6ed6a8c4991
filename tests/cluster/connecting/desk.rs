//! Where a user keeps a kubeconfig, and runs kubectl and earmark with it.

use super::*;

/// A folder with `ca.crt`, and a user with a token.
pub struct Desk {
    pub folder: PathBuf,
    pub user: User,
}

impl Desk {
    pub fn new() -> Self {
        let desk = Self {
            folder: STAGE.cluster.folder(),
            user: STAGE.cluster.token_user(),
        };
        desk.write("ca.crt", &STAGE.cluster.ca);
        desk
    }

    pub fn write(&self, name: &str, text: impl ToString) {
        let file = self.folder.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, text.to_string()).unwrap();
        fs::set_permissions(file, fs::Permissions::from_mode(0o700)).unwrap();
    }

    /// `cluster` is laid over a cluster that works.
    pub fn config(&self, cluster: Value, user: Value) -> Value {
        let mut whole =
            json!({"server": self.user.url, "certificate-authority": self.folder.join("ca.crt")});
        json_patch::merge(&mut whole, &cluster);
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "main",
            "contexts": [{"name": "main", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": whole}],
            "users": [{"name": "u", "user": user}],
        })
    }

    pub fn token(&self) -> Value {
        json!({"token": self.user.token()})
    }

    /// A user whose plugin runs `script`, prints `status`, and notes each run.
    pub fn plugin(&self, script: &str, status: Value, mode: &str) -> Value {
        let credential =
            json!({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status});
        self.write(
            "plugin",
            format!("echo >>runs\n{script}\necho '{credential}'\n"),
        );
        json!({"exec": {"apiVersion": EXEC_API, "command": "sh", "args": ["plugin"], "interactiveMode": mode, "provideClusterInfo": true}})
    }

    pub fn take_runs(&self) -> usize {
        let runs = fs::read(self.folder.join("runs")).unwrap_or_default().len();
        self.write("runs", "");
        runs
    }

    pub fn here(&self, command: Cmd, variables: &[(&str, &str)]) -> Cmd {
        let command = command
            .current_dir(&self.folder)
            .env("KUBECONFIG", "config")
            .env("HOME", &self.folder);
        variables
            .iter()
            .fold(command, |command, (name, value)| command.env(name, value))
    }

    pub fn earmark(&self, args: impl Args) -> Cmd {
        self.here(self.user.earmark(args), &[])
    }

    /// Whom kubectl and earmark each sign in as, if they get in. `between` runs after kubectl.
    pub fn both(
        &self,
        variables: &[(&str, &str)],
        between: impl FnOnce(),
    ) -> ([Option<String>; 2], String) {
        let name = |output: &Output, pointer| {
            let printed = output.status.success().then(|| output.json())?;
            Some(
                printed
                    .pointer(pointer)
                    .unwrap()
                    .as_str()
                    .unwrap()
                    .to_owned(),
            )
        };
        let kubectl = self
            .here(self.user.kubectl("auth whoami -o json"), variables)
            .run();
        between();
        let earmark = self.here(self.user.earmark(WHO_AM_I), variables).run();
        let names = [
            name(&kubectl, "/status/userInfo/username"),
            name(&earmark, "/items/1/subjects/0/name"),
        ];
        (names, format!("{kubectl}\n{earmark}"))
    }

    #[track_caller]
    pub fn check(&self, case: &str, variables: &[(&str, &str)], expected: Option<&str>) {
        let (names, story) = self.both(variables, || {});
        assert_eq!(
            names.each_ref().map(Option::as_deref),
            [expected; 2],
            "{case}\n{story}"
        );
    }
}

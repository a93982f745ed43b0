//! Installs a package, in a container that has the registry and nothing of the skill.
//!
//! There are two steps, each a function of a shell script. `resolve` prints the dependencies, and is
//! skipped if the lock file has them. `install` reads them, and prints the package's programs. So
//! the host never opens a file that the installer made.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{Seek, Write},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use tokio::{io::AsyncReadExt, time::timeout};
use tokio_util::io::InspectReader;
use url::Url;

use super::{
    installation::{Installation, Record},
    npm, pypi, registry,
    store::{Draft, PackageStore},
    tools::Tools,
};
use crate::{
    config::{
        container::{Limits, Program, SkillContainer},
        desired::Settings,
        install::{Dependencies, InstallRequest},
        package::Registry,
    },
    domain::{
        log_file::LogFile,
        names::{BridgeId, Name},
        text::{clip, one_line},
    },
    platform::pipes::output_pipe,
    policy::address::Network,
    sandbox::skill::SkillSandboxes,
    wire::launch::Launch,
};

const RESOLVE_STEP: &str = "resolve";

/// Any user of a sandbox can then read the files, and none can change them.
const INSTALL_STEP: &str = "install; chmod -R a+rX,a-w,a-s .";

/// The daemon's variables that name a file of trusted certificates.
const CERTIFICATE_VARIABLES: [&str; 5] = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
];

/// How pip and uv say that a package does not run on this Python.
const OLD_PYTHON_PHRASES: [&str; 2] = ["a different python", "does not satisfy python"];

const LIMITS: Limits = Limits {
    memory_bytes: 2 << 30,
    cpus: None,
    pids: 1024,
};

const MAX_OUTPUT_BYTES: u64 = 8 << 20;
const KEPT_ERROR_BYTES: usize = 16 << 10;
const MAX_QUOTED_BYTES: usize = 400;
const MAX_PROGRAMS: usize = 100;
const MAX_PROGRAM_NAME_BYTES: usize = 255;

pub struct Installer<'a> {
    pub skill: &'a Name,
    pub request: &'a InstallRequest,
    pub settings: &'a Settings,
    pub sandboxes: &'a SkillSandboxes,
    pub log: &'a LogFile,
}

/// Where both steps run.
struct Environment {
    container: Arc<SkillContainer>,
    variables: BTreeMap<String, String>,
}

impl Installer<'_> {
    pub async fn install(&self, store: &PackageStore) -> Result<Installation> {
        let _lock = store.lock().await?;
        // Another process may have installed it while we waited.
        if let Some(installation) = store.find(self.request) {
            return Ok(installation);
        }
        store.remove_drafts().await;
        let outcome = self.install_in(store.new_draft()?).await;
        store.remove_drafts().await;
        outcome
    }

    async fn install_in(&self, draft: Draft) -> Result<Installation> {
        let package = &self.request.package;
        tracing::info!(skill = &**self.skill, %package, "installing");
        self.log
            .write(format!("nonnaclaw: installing {package}").as_bytes());
        let record = timeout(self.request.timeout, self.fill(&draft)).await;
        let record = record.ok().with_context(|| {
            let limit = humantime::format_duration(self.request.timeout);
            format!("it did not finish within {limit}; raise `packages.timeout`")
        })??;
        draft.commit(record).await
    }

    async fn fill(&self, draft: &Draft) -> Result<Record> {
        let request = self.request;
        let package = &request.package;
        let tools = Tools::find(request).await?;
        let read_variable = |name: &str| env::var(name).ok();
        let url = registry::address(package.registry, request.registry.as_ref(), read_variable)?;
        let environment = Environment {
            container: Arc::new(self.container(draft, &tools, &url)?),
            variables: self.variables(draft, &tools, &url)?,
        };
        let dependencies = match &request.locked {
            Some(locked) => locked.clone(),
            None => self.resolve(&environment, draft).await?,
        };
        let input = match package.registry {
            Registry::Npm => npm::write_lock(package, &dependencies),
            Registry::Pypi => pypi::write_requirements(&dependencies)?,
        };
        let mut output = self
            .run(&environment, INSTALL_STEP, &draft.files, &input)
            .await;
        if request.locked.is_some() {
            output = output.context(
                "it failed with the files that the lock file lists (if they differ here, \
                 `nonnaclaw lock` accepts that)",
            );
        }
        Ok(Record {
            package: package.clone(),
            constraints: request.constraints.clone(),
            dependencies,
            files: draft.files.clone(),
            interpreter: tools.interpreter,
            programs: program_names(&output?),
        })
    }

    async fn resolve(&self, environment: &Environment, draft: &Draft) -> Result<Dependencies> {
        let output = self
            .run(environment, RESOLVE_STEP, &draft.scratch, "")
            .await?;
        match self.request.package.registry {
            Registry::Npm => npm::read_lock(&output),
            Registry::Pypi => pypi::read_requirements(&output),
        }
    }

    fn container(&self, draft: &Draft, tools: &Tools, url: &Url) -> Result<SkillContainer> {
        let interpreter_dir = tools.interpreter.with_file_name("");
        let programs = tools.installer.iter().chain([&tools.interpreter]);
        let programs = programs.map(|path| Program {
            command: path.to_string_lossy().into(),
            args: Vec::new(),
            cwd: draft.scratch.clone(),
            search_path: Some(interpreter_dir.to_string_lossy().into()),
        });
        let mut hosts = registry::hosts(url)?;
        hosts.extend_from_slice(&self.request.hosts);
        Ok(SkillContainer {
            skill: self.skill.clone(),
            id: BridgeId::of_installer(self.skill),
            homes: vec![draft.scratch.clone(), draft.files.clone()],
            image: None,
            package_dir: None,
            programs: programs.collect(),
            paths: Vec::new(),
            network: Network::Hosts(hosts),
            hosts: Vec::new(),
            secret_with_hosts: None,
            run_by: Vec::new(),
            limits: LIMITS,
        })
    }

    /// This also copies the daemon's certificates to the installer's `HOME`.
    fn variables(
        &self,
        draft: &Draft,
        tools: &Tools,
        url: &Url,
    ) -> Result<BTreeMap<String, String>> {
        let package = &self.request.package;
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let mut search_path = vec![tools.interpreter.with_file_name("")];
        search_path.extend_from_slice(&self.settings.sandbox.path);
        let mut variables = vec![
            ("HOME", text(&draft.scratch)),
            ("PATH", text(env::join_paths(search_path)?.as_ref())),
            ("INTERPRETER", text(&tools.interpreter)),
            (
                "INSTALLER",
                tools.installer.as_deref().map(text).unwrap_or_default(),
            ),
            ("REGISTRY", url.to_string()),
            ("REGISTRY_HOST", url.host_str().unwrap_or_default().into()),
            ("NAME", package.name.clone()),
            ("VERSION", package.version.clone()),
            ("REQUIREMENT", package.requirement()),
            ("CONSTRAINTS", self.request.constraints.join("\n")),
        ];
        for name in CERTIFICATE_VARIABLES {
            if let Some(certificates) = env::var_os(name).and_then(|file| fs::read(file).ok()) {
                let copy = draft.scratch.join(name);
                fs::write(&copy, certificates)?;
                variables.push((name, text(&copy)));
            }
        }
        let variables = variables.into_iter();
        Ok(variables
            .map(|(name, value)| (name.into(), value))
            .collect())
    }

    /// Runs one step, and returns its output. Its error output goes to the skill's log.
    async fn run(
        &self,
        environment: &Environment,
        step: &str,
        cwd: &Path,
        input: &str,
    ) -> Result<String> {
        let functions = match self.request.package.registry {
            Registry::Npm => include_str!("npm.sh"),
            Registry::Pypi => include_str!("pypi.sh"),
        };
        let launch = Launch {
            command: "sh".into(),
            args: vec!["-ec".into(), format!("{functions}\n{step}")],
            env: environment.variables.clone(),
            cwd: cwd.into(),
        };
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        let (stdout, its_stdout) = output_pipe()?;
        let (stderr, its_stderr) = output_pipe()?;
        let stdio = [stdin.into(), its_stdout, its_stderr];
        let mut process = self
            .sandboxes
            .launch(&environment.container, launch, stdio)
            .await?;

        let mut output = String::new();
        let mut last_errors = Vec::new();
        let stderr = InspectReader::new(stderr, |bytes: &[u8]| {
            last_errors.extend_from_slice(bytes);
            last_errors.drain(..last_errors.len().saturating_sub(KEPT_ERROR_BYTES));
        });
        let (status, read, ()) = tokio::join!(
            // The container ends with this, and so does all that a script left running in it.
            async move { process.wait().await },
            async {
                stdout
                    .take(MAX_OUTPUT_BYTES)
                    .read_to_string(&mut output)
                    .await
            },
            self.log.clone().follow(stderr),
        );
        let status = status?;
        let cause = quote_cause(&String::from_utf8_lossy(&last_errors));
        ensure!(status.success(), "{cause} ({status})");
        read?;
        Ok(output)
    }
}

/// The part of an installer's output that says why it failed: from its first error, or else its
/// last line.
fn quote_cause(output: &str) -> String {
    let is_error = |line: &&str| line.to_lowercase().contains("error") || line.contains('×');
    let lines: Vec<_> = output.trim().lines().map(str::trim).collect();
    let last = lines.len().saturating_sub(1);
    let start = lines.iter().position(is_error).unwrap_or(last);
    let cause = clip(&one_line(&lines[start..].join(" ")), MAX_QUOTED_BYTES);
    let lowercase = output.to_lowercase();
    if OLD_PYTHON_PHRASES
        .iter()
        .any(|phrase| lowercase.contains(phrase))
    {
        return format!("it may need a newer Python, which `packages.python` can name: {cause}");
    }
    cause
}

/// The lines that are plain names. The package's own code may have written any of them.
fn program_names(output: &str) -> Vec<String> {
    let is_plain = |name: &&str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._+-".contains(&byte);
        (1..=MAX_PROGRAM_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_allowed)
    };
    let names = output.lines().filter(is_plain).take(MAX_PROGRAMS);
    names.map(String::from).collect()
}

//! Moves a user over from the TypeScript NonnaClaw. No group gets more access than it had there.

pub mod command;
mod declare;
mod files;
mod install;
mod mounts;
mod print;
mod scopes;
mod tasks;

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use self::install::Install;
use crate::{
    config::{
        diagnostics::Severity,
        {self},
    },
    domain::{
        ids::digest,
        names::{ChatId, Name},
        state_dir::StateDir,
        text::one_line,
    },
    store::Store,
};

#[derive(Default, Serialize)]
pub struct Report {
    /// TOML that is safe to print as it is.
    pub config: String,
    pub state_dir: String,
    /// How many this run added, as for `state` and `files`.
    pub tasks: usize,
    pub state: usize,
    pub files: usize,
    pub left_behind: Notes,
    pub review: Notes,
    /// Memory and prompts that cite what is no longer so.
    pub outdated: Notes,
    /// What `check` refuses in `config`.
    pub errors: Notes,
}

/// Lines that are safe to print.
#[derive(Default, Serialize)]
pub struct Notes(pub Vec<String>);

impl Notes {
    fn add(&mut self, note: impl AsRef<str>) {
        self.0.push(one_line(note.as_ref()));
    }
}

/// Each group's name, by its folder in the original.
type Names = BTreeMap<String, Name>;

pub async fn run(directory: &Path, layout: &StateDir, admins: &[ChatId]) -> Result<Report> {
    let state_dir = layout
        .path()
        .to_str()
        .context("the state directory's path is not UTF-8")?
        .into();
    let mut report = Report {
        state_dir,
        ..Report::default()
    };
    let install = Install::read(directory, &mut report)?;
    let mut existing = layout
        .path()
        .ancestors()
        .filter_map(|path| path.canonicalize().ok());
    ensure!(
        !existing
            .next()
            .is_some_and(|path| path.starts_with(&install.dir))
            && !layout
                .path()
                .canonicalize()
                .is_ok_and(|path| install.dir.starts_with(path)),
        "the state directory {} and the original overlap; name another with --set daemon.state_dir=PATH",
        layout.path().display()
    );
    let (keys, names) = declare::config(&install, admins, &mut report)?;
    report.config = print::toml(&keys);
    check(&mut report)?;

    let _claim = layout
        .claim()
        .context("nothing was imported, because it needs the state directory to itself")?;
    let store = Store::open(&layout.database(), crate::domain::clock::Clock::System)?;
    files::copy(&install, &names, layout, &mut report)?;
    store
        .run(move |db| tasks::save(db, &install, &names, &mut report).map(|()| report))
        .await
}

fn check(report: &mut Report) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let file = scratch.path().join("config.toml");
    std::fs::write(&file, &report.config)?;
    let loaded = config::load(&config::Source {
        file,
        set: vec![],
        secrets: false,
    });
    loaded
        .diagnostics
        .of(Severity::Error)
        .for_each(|error| report.errors.add(error.summary()));
    Ok(())
}

/// `text` if it is a name and is free, else a name like it, which is the same on every run.
fn name(text: &str, taken: impl Fn(&str) -> bool) -> Name {
    let words = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let stem: String = words
        .flat_map(|word| word.chars().chain(['-']))
        .take(40)
        .collect();
    let others =
        (0u64..).map(|attempt| format!("{stem}{}", &digest(format!("{attempt}{text}"))[..6]));
    let mut names = [text.to_owned()]
        .into_iter()
        .chain(others)
        .filter_map(|text| text.parse::<Name>().ok());
    names
        .find(|name| !taken(name))
        .expect("there is no end to the candidates")
}

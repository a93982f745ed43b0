//! The steps of an import, in order.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};

use super::{
    files, groups, install::Install, print, record::Record, report::Report, settings, tasks,
    transcripts,
};
use crate::{
    config::{self, Source, diagnostics::Severity},
    domain::{clock::Clock, names::ChatId, state_dir::StateDir},
    store::Store,
};

/// Builds a config from the install in `directory`, and copies its data into `state_dir`.
pub async fn import(
    directory: &Path,
    state_dir: &StateDir,
    admins: &[ChatId],
    restore_deleted: bool,
) -> Result<Report> {
    let state_path = state_dir
        .path()
        .to_str()
        .context("the state directory's path is not UTF-8")?;
    let mut report = Report {
        state_dir: state_path.to_owned(),
        ..Report::default()
    };
    let install = Install::read(directory, &mut report)?;
    ensure!(
        !overlaps(state_dir.path(), &install.dir),
        "the state directory {} and the original overlap; name another with --set \
         daemon.state_dir=PATH",
        state_dir.path().display()
    );
    check_admins(&install, admins)?;

    let mut config = settings::base_config(&install, &mut report)?;
    let names = groups::add_to_config(&install, admins, &mut config, &mut report)?;
    report.config = print::toml(&config);
    check_config(&mut report)?;

    let _claim = state_dir
        .claim()
        .context("nothing was imported, because it needs the state directory to itself")?;
    let store = Store::open(&state_dir.database(), Clock::System)?;
    let mut record = Record::read(state_dir, restore_deleted)?;
    let new_transcripts = files::copy(&install, &names, state_dir, &mut record, &mut report)?;
    let state = state_dir.clone();
    let saved = store.run(move |db| {
        tasks::save(db, &install, &names, &mut record, &mut report)?;
        transcripts::index(db, &state, &new_transcripts, &install.zone, &mut report)?;
        Ok((record, report))
    });
    let (record, report) = saved.await?;
    // This comes last, so that an import that failed can be run again.
    record
        .write(state_dir)
        .context("the data was imported, but the list of it cannot be written")?;
    Ok(report)
}

/// Whether one directory is inside the other. `state_path` need not exist yet.
fn overlaps(state_path: &Path, install_dir: &Path) -> bool {
    let nearest_existing = state_path
        .ancestors()
        .find_map(|path| path.canonicalize().ok());
    let is_inside_install = nearest_existing.is_some_and(|path| path.starts_with(install_dir));
    let contains_install = state_path
        .canonicalize()
        .is_ok_and(|path| install_dir.starts_with(path));
    is_inside_install || contains_install
}

fn check_admins(install: &Install, admins: &[ChatId]) -> Result<()> {
    for admin in admins {
        let channel = admin.skill();
        ensure!(
            install.channels().any(|skill| *skill.name == *channel),
            "--admin {admin}: no imported channel is named `{channel}`"
        );
    }
    Ok(())
}

/// Loads the new config, and adds its errors to the report.
fn check_config(report: &mut Report) -> Result<()> {
    let temp_dir = tempfile::tempdir()?;
    let file = temp_dir.path().join("config.toml");
    fs::write(&file, &report.config)?;
    let loaded = config::load(&Source {
        file,
        set: vec![],
        read_secrets: false,
    });
    for error in loaded.diagnostics.with_severity(Severity::Error) {
        report.errors.add(error.summary());
    }
    Ok(())
}

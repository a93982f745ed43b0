//! Turns a README's server into the draft of a skill.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use url::Url;

use super::{
    docker::{self, Volume},
    draft::{Draft, Setting},
    launcher::{self, program_name, split_option},
    names,
    pasted::{self, PastedServer},
    secrets::{FILL_IN, is_placeholder, is_secret, without_marked_placeholders},
};
use crate::config::{looks_secret, types::SkillPath};

/// This package only joins a client that speaks stdio to a remote server.
const REMOTE_ADAPTER: &str = "mcp-remote";

const AUTHORIZATION: &str = "Authorization";

type Table = IndexMap<String, String>;

pub fn all(json: &str) -> Result<Vec<Draft>> {
    let servers = pasted::servers(json)?.into_iter().enumerate();
    let drafts = servers.map(|(index, server)| {
        convert(server).with_context(|| format!("server {} of the JSON", index + 1))
    });
    drafts.collect()
}

fn convert(mut server: PastedServer) -> Result<Draft> {
    let mut draft = Draft {
        name_sources: vec![server.name],
        is_disabled: server.is_disabled,
        ..Draft::default()
    };
    if let Some(url) = &server.url {
        set_remote(&mut draft, url, server.headers)?;
        return Ok(draft);
    }
    if server.has_env_file {
        draft.note("Its `envFile` is left out. Add each variable of that file to `env`.");
    }
    let words = without_wrappers(&server.words, &mut server.env);
    if let Some(words) = docker::split(words) {
        set_image(&mut draft, words, &server.env)?;
        return Ok(draft);
    }
    let launcher = launcher::split(words);
    let args = match launcher.and_then(|(registry, words)| launcher::read(registry, words)) {
        Some(launched) if launched.requirement.package.name == REMOTE_ADAPTER => {
            set_remote_from_adapter(&mut draft, &launched.args)?;
            return Ok(draft);
        }
        Some(launched) => {
            draft.set_package(launched.requirement);
            draft.command = launched.program;
            launched.args
        }
        None => {
            let (command, args) = words.split_first().context("its `command` is empty")?;
            if program_name(command) == REMOTE_ADAPTER {
                set_remote_from_adapter(&mut draft, args)?;
                return Ok(draft);
            }
            if launcher.is_some() {
                draft.note(
                    "This is more than one package of a registry, so it has no fixed version.",
                );
            }
            draft.name_sources.push(program_name(command).into());
            draft.command = Some(command.clone());
            args.to_vec()
        }
    };
    draft.cwd = server.cwd;
    add_settings(&mut draft, server.env)?;
    add_args(&mut draft, &args);
    check_program(&mut draft)?;
    Ok(draft)
}

/// Takes `cmd /c` or `env NAME=VALUE` off the front of a command line.
fn without_wrappers<'a>(words: &'a [String], env: &mut Table) -> &'a [String] {
    match words {
        [shell, option, rest @ ..]
            if program_name(shell) == "cmd" && option.eq_ignore_ascii_case("/c") =>
        {
            rest
        }
        [program, rest @ ..] if program_name(program) == "env" => {
            let assignments: Vec<_> = rest.iter().map_while(|word| word.split_once('=')).collect();
            env.extend(
                assignments
                    .iter()
                    .map(|&(name, value)| (name.into(), value.into())),
            );
            &rest[assignments.len()..]
        }
        _ => words,
    }
}

fn add_settings(draft: &mut Draft, table: Table) -> Result<()> {
    for (name, value) in table {
        let is_valid = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
        ensure!(
            !name.is_empty() && name.chars().all(is_valid),
            "the name of a variable or header may have only letters, digits, `_`, `-` and `.`"
        );
        let is_path = value.starts_with('/');
        let setting = if value.is_empty() || is_secret(&name, &value) {
            Setting::Reference
        } else if !is_placeholder(&value) {
            Setting::Plain(value)
        } else if is_path {
            // A path in a secret would not be mounted.
            draft.note(format!(
                "Replace the path in `{name}` with your own. One that starts with {{state}}/ is in the skill's HOME."
            ));
            Setting::Plain(value)
        } else {
            Setting::Reference
        };
        draft.settings.insert(name, setting);
    }
    Ok(())
}

/// An argument cannot be a reference, so a secret among them becomes a variable.
fn add_args(draft: &mut Draft, args: &[String]) {
    let mut args = args.iter().peekable();
    while let Some(arg) = args.next() {
        let is_option = arg.starts_with('-') && !arg.contains(' ');
        let (option, attached) = if is_option {
            split_option(arg)
        } else {
            ("", Some(&**arg))
        };
        let separate = args.next_if(|next| attached.is_none() && !next.starts_with('-'));
        let value = attached
            .or(separate.map(String::as_str))
            .unwrap_or_default();
        if looks_secret("", option) {
            move_to_variable(draft, "");
        } else if is_secret(option, value) || looks_secret("", arg) {
            move_to_variable(draft, option);
        } else {
            draft.args.push(arg.clone());
            draft.args.extend(separate.cloned());
        }
    }
}

/// The last step for a server that is a program. It refuses a secret in a key that cannot hold one,
/// and adds a note if any placeholder is left.
fn check_program(draft: &mut Draft) -> Result<()> {
    let keys = draft
        .command
        .iter()
        .chain(&draft.cwd)
        .chain(&draft.image)
        .cloned();
    let paths = draft
        .paths
        .iter()
        .map(|path| path.host.to_string_lossy().into());
    let texts: Vec<String> = keys.chain(paths).collect();
    ensure!(
        !texts.iter().any(|text| looks_secret("", text)),
        "its command, image or a path has a secret in it; move that to `env`"
    );
    if texts
        .iter()
        .chain(&draft.args)
        .any(|text| is_placeholder(text))
    {
        draft.note("Replace the README's placeholders below with your own values.");
    }
    Ok(())
}

/// `option` is empty for an argument that follows none.
fn move_to_variable(draft: &mut Draft, option: &str) {
    let words: Vec<_> = names::words(option).collect();
    let (what, variable) = if words.is_empty() {
        ("An argument".into(), "SECRET".into())
    } else {
        (format!("`{option}`"), words.join("_").to_uppercase())
    };
    draft.note(format!(
        "{what} is left out, because `args` cannot hold a secret. Rename `env.{variable}` to the \
         variable that the server reads in its place."
    ));
    draft.settings.insert(variable, Setting::Reference);
}

fn set_image(draft: &mut Draft, words: &[String], outer_env: &Table) -> Result<()> {
    let run = docker::read(words)?;
    let repository = run.image.split('@').next().unwrap_or_default();
    let parts = repository
        .rsplit('/')
        .filter_map(|part| part.split(':').next());
    draft.name_sources.extend(parts.map(String::from));
    draft.image = Some(run.image.clone());
    draft.command = run.entrypoint;
    draft.note("Pull the image first, as the daemon's user.");
    if !run.left_out.is_empty() {
        draft.note(format!(
            "These options of `docker run` are left out: {}.",
            run.left_out.join(", ")
        ));
    }

    let mut env = Table::new();
    for (name, value) in run.env {
        let value = value.or_else(|| outer_env.get(&name).cloned());
        env.insert(name, value.unwrap_or_default());
    }
    let mut args = run.args;
    for volume in run.volumes {
        add_volume(draft, &volume, args.iter_mut().chain(env.values_mut()));
    }
    add_settings(draft, env)?;
    add_args(draft, &args);
    check_program(draft)
}

/// A skill sees a path where the host has it, so `values` that name the target are changed. A named
/// volume becomes the skill's own directory.
fn add_volume<'a>(
    draft: &mut Draft,
    volume: &Volume,
    values: impl Iterator<Item = &'a mut String>,
) {
    let Volume {
        source,
        target,
        write,
    } = volume;
    if source.ends_with(".sock") {
        draft.note(
            "A socket of the host is left out, since it would be a way out of the container.",
        );
        return;
    }
    let place = if volume.is_host_path() {
        draft.paths.push(SkillPath {
            host: source.into(),
            write: *write,
        });
        source.as_str()
    } else {
        "{state}"
    };
    let mut is_named = place == target;
    for value in values {
        let start = value.find('=').map_or(0, |sign| sign + 1);
        if !target.is_empty() && Path::new(&value[start..]).starts_with(target) {
            let rest = value[start..]
                .strip_prefix(target.trim_end_matches('/'))
                .unwrap_or_default();
            *value = format!("{}{place}{rest}", &value[..start]);
            is_named = true;
        }
    }
    if !is_named {
        draft.note(format!(
            "What the README has at {target} is at {place} here. Tell the server so."
        ));
    }
}

fn set_remote_from_adapter(draft: &mut Draft, args: &[String]) -> Result<()> {
    let mut url = None;
    let mut headers = Table::new();
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        match split_option(arg) {
            ("--header", attached) => {
                let header = attached.or_else(|| args.next().map(String::as_str));
                let parts = header.and_then(|header| header.split_once(':'));
                let (name, value) = parts.context("its `--header` is not NAME:VALUE")?;
                headers.insert(name.trim().into(), value.trim().into());
            }
            ("--transport", None) => drop(args.next()),
            (option, _) if option.starts_with("--static-oauth") => {
                draft.note("Its OAuth settings are left out. Write them in `oauth`.");
            }
            _ if url.is_none() && !arg.starts_with('-') => url = Some(arg),
            _ => {}
        }
    }
    set_remote(draft, url.context("it gives mcp-remote no URL")?, headers)
}

fn set_remote(draft: &mut Draft, text: &str, headers: Table) -> Result<()> {
    let mut text = without_marked_placeholders(text.trim());
    if text.starts_with(FILL_IN) {
        text.insert_str(0, "https://");
    }
    let url = Url::parse(&text.replace(&format!(":{FILL_IN}/"), "/")).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.context("its `url` does not start with https:// or http://")?;
    add_settings(draft, headers)?;
    if remove_credentials(&mut url) {
        draft.note("A secret is left out of `url`, which cannot hold one. Most servers take it as a header too; see the README for which.");
        draft
            .settings
            .insert(AUTHORIZATION.into(), Setting::Reference);
    }
    let is_hidden = |segment: &str| is_secret("", segment);
    let segments = url.path().split('/');
    let path: Vec<_> = segments
        .map(|each| if is_hidden(each) { FILL_IN } else { each })
        .collect();
    url.set_path(&path.join("/"));
    if is_placeholder(url.as_str()) {
        draft.note("Complete `url`: a placeholder stands for a part that is yours, or that looks like a secret.");
    }
    if draft
        .settings
        .keys()
        .any(|name| name.eq_ignore_ascii_case(AUTHORIZATION))
    {
        draft.note("A token with no space in it is sent as \"Bearer TOKEN\".");
    } else {
        draft.note("If the server wants a login, `nonnaclaw skill login` makes it.");
    }
    let domain = url.domain().unwrap_or_default();
    let labels = domain.rsplit('.').nth(1).into_iter().chain([domain]);
    draft.name_sources.extend(labels.map(String::from));
    draft.url = Some(url.into());
    Ok(())
}

/// Returns whether there were any.
fn remove_credentials(url: &mut Url) -> bool {
    let had_user = !url.username().is_empty() || url.password().is_some();
    let _ = url.set_username("");
    let _ = url.set_password(None);
    url.set_fragment(None);
    let (secret, plain): (Vec<_>, Vec<_>) = url
        .query_pairs()
        .into_owned()
        .partition(|(name, value)| is_secret(name, value) || is_secret("", name));
    if !secret.is_empty() {
        url.set_query(None);
        for (name, value) in plain {
            url.query_pairs_mut().append_pair(&name, &value);
        }
    }
    had_user || !secret.is_empty()
}

//! Opens a link in the user's browser.

use std::{
    env,
    ffi::OsString,
    process::{Command, Stdio},
};

use url::Url;

/// The link is printed too, so it does not matter if this fails.
pub fn open_browser(link: &Url) {
    let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
    let has_desktop = variable("DISPLAY")
        .or(variable("WAYLAND_DISPLAY"))
        .is_some();
    let desktop_opener = has_desktop.then(|| OsString::from("xdg-open"));
    if let Some(program) = variable("BROWSER").or(desktop_opener) {
        let _ = Command::new(program)
            .arg(link.as_str())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
}

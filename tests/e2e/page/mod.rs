//! The web page, in a real Chromium and over plain HTTP.

mod browser;
mod chat;
mod guards;
mod household;
mod screens;

use crate::harness::Rig;

const PHONE: u32 = 375;
const DESK: u32 = 1280;

const LISTEN: &str = "daemon.listen = '127.0.0.1:{port}'\n";

/// A link that signs one browser in.
fn link(rig: &Rig) -> String {
    rig.ok(&["web"]).trim().into()
}

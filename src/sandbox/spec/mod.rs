//! What a container is made of, whichever runtime runs it.
//!
//! What never varies is not here: no network, no capabilities, no new privileges, a read-only root.
//!
//! All that only a group's sandbox needs is in `group`, and a skill's in `skill`.

mod container;
mod egress;
mod group;
mod image;
mod program;
mod skill;
mod symlinks;
mod user;

pub use self::{
    container::{Access, Bind, Spec, Tmpfs},
    egress::HOSTNAME,
    group::has_writable_mount,
    image::{HostToolsImage, Image},
    user::sandbox_user,
};

//! What only a skill's sandbox has: its programs, its `HOME` and the paths that its config names.

use std::path::Path;

use anyhow::{Context, Result};

use super::{
    container::{Access, Bind, Spec, TMP, add_host_tools, base_environment},
    egress::add_egress,
    group::create_for_user,
    image::Image,
    program::add_own_program,
    user::sandbox_user,
};
use crate::{
    config::{
        container::{Naming, SkillContainer},
        desired::{Desired, Mount},
    },
    domain::owner::Owner,
    sandbox::mounts::Checker,
    wire::paths,
};

impl Spec {
    /// The spec of a skill's sandbox, whose sockets are in `socket_dir`. This checks the paths and
    /// makes the skill's directories. It walks directory trees, so it blocks.
    pub fn for_skill(
        desired: &Desired,
        container: &SkillContainer,
        socket_dir: &Path,
    ) -> Result<Self> {
        let checker = Checker::new(desired);
        let mut binds = Vec::new();
        for path in &container.paths {
            let write = path.naming != Naming::Declared { write: false };
            let mount = Mount {
                host: path.host.clone(),
                name: String::new(),
                write,
            };
            let source = checker.check_mount(&mount)?.real;
            binds.push(Bind::new(source, &path.host, Access::writable_if(write)));
        }
        let writable = binds.iter().filter(|bind| bind.access == Access::ReadWrite);
        let user = sandbox_user(writable.map(|bind| bind.source.as_path()));
        for home in &container.homes {
            create_for_user(home, user)
                .with_context(|| format!("cannot prepare {}", home.display()))?;
            binds.push(Bind::new(home, home, Access::ReadWrite));
        }
        create_for_user(socket_dir, user).context("cannot prepare its sockets")?;
        binds.push(Bind::new(socket_dir, paths::RUN, Access::ReadOnly));

        let mut command = add_own_program(&mut binds)?;
        command.push("skill-init".into());

        let mut env = base_environment(desired, "/");
        let image = match &container.image {
            Some(name) => Image::Named(name.clone()),
            None => add_host_tools(desired, &checker, &mut binds, &mut env)?,
        };
        add_egress(desired, &mut binds, &mut env)?;
        Ok(Self {
            owner: Owner::Skill(container.skill.clone()),
            image,
            command,
            working_dir: "/".into(),
            env,
            user,
            binds,
            tmpfs: vec![TMP],
            limits: container.limits,
            max_file_bytes: None,
        })
    }
}

//! Checks the container runtime, the limits that it enforces, and the images of groups and skills.

use std::collections::BTreeSet;

use super::check::Check;
use crate::{
    config::desired::Desired, domain::state_dir::StateDir, platform::files::private_dir,
    sandbox::Runtime,
};

pub async fn check(desired: &Desired) -> Vec<Check> {
    // A temporary state directory keeps this away from a running daemon's service and containers.
    let Ok(temp_dir) = tempfile::tempdir() else {
        return vec![];
    };
    let state_dir = StateDir::new(temp_dir.path());
    let _ = private_dir(&state_dir.run());
    let runtime = Runtime::new(&desired.settings.sandbox, state_dir);
    let checks = check_runtime(&runtime, desired).await;
    runtime.stop().await;
    checks
}

async fn check_runtime(runtime: &Runtime, desired: &Desired) -> Vec<Check> {
    let name = "container runtime";
    let info = match runtime.prepare().await {
        Ok(info) => info,
        Err(error) => {
            let fix = "install podman and runc (rootless also needs uidmap and an entry in \
                       /etc/subuid), or start Docker";
            return vec![Check::failed(name, format!("{error:#}"), fix)];
        }
    };
    let mut description = format!("{:?} {}", runtime.kind, info.version);
    if info.rootless {
        description += ", rootless";
    }
    let mut checks = vec![
        Check::ok(name, description),
        check_limits(&info.unenforced()),
    ];

    let of_skills = desired
        .processes()
        .filter_map(|(_, process)| process.container.as_ref()?.image.as_ref());
    let images: BTreeSet<_> = desired
        .groups
        .values()
        .filter_map(|group| group.image.as_ref())
        .chain(of_skills)
        .collect();
    for image in images {
        checks.push(check_image(runtime, image).await);
    }
    checks
}

fn check_limits(unenforced: &[&str]) -> Check {
    let name = "sandbox limits";
    if unenforced.is_empty() {
        return Check::ok(name, "all enforced");
    }
    Check::warning(
        name,
        format!("not enforced: {}", unenforced.join(", ")),
        "use cgroups v2, and delegate its controllers to the daemon's user",
    )
}

async fn check_image(runtime: &Runtime, image: &str) -> Check {
    let name = format!("image {image}");
    if runtime.has_image(image).await.unwrap_or(false) {
        Check::ok(&name, "present")
    } else {
        Check::failed(&name, "missing", "pull or build it as the daemon's user")
    }
}

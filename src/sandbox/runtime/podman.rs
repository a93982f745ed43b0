//! Podman, rootful or rootless.

use std::path::Path;

use anyhow::Result;
use podman_api::{
    Podman,
    models::{ContainerMount, Namespace},
    opts::{
        ContainerCreateOpts, ContainerDeleteOpts, ContainerListFilter, ContainerListOpts,
        ImageImportOpts,
    },
};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Facts, GROUP_LABEL, INSTANCE_LABEL, api::Api};
use crate::{
    sandbox::spec::{HostTools, Spec, TMPFS},
    wire::paths,
};

/// The version that podman-api speaks. It cannot parse the answers of version 5.
const BASE: &str = "/v4.3.1/libpod";

fn client(api: &Api) -> Podman {
    Podman::unix(&api.socket.path)
}

/// crun refuses a machine that mounts both versions of cgroups.
pub fn needs_runc() -> bool {
    Path::new("/sys/fs/cgroup/unified").exists() && which::which("runc").is_ok()
}

pub async fn facts(api: &Api) -> Result<Facts> {
    let info = Api::json(api.request(Method::GET, &format!("{BASE}/info"))).await?;
    let (host, version) = (
        &info["host"],
        info["version"]["Version"].as_str().unwrap_or_default(),
    );
    let rootless = host["security"]["rootless"] == true;
    let enforces = |controller: &str| {
        !rootless
            || (host["cgroupVersion"] == "v2"
                && host["cgroupControllers"]
                    .as_array()
                    .is_some_and(|all| all.contains(&controller.into())))
    };
    Ok(Facts {
        version: version.into(),
        rootless,
        memory: enforces("memory"),
        cpus: enforces("cpu"),
        pids: enforces("pids"),
    })
}

pub async fn has_image(api: &Api, name: &str) -> Result<bool> {
    Ok(client(api).images().get(name).exists().await?)
}

pub async fn import(api: &Api, image: &HostTools) -> Result<()> {
    client(api)
        .images()
        .import(
            &ImageImportOpts::builder().reference(&image.name).build(),
            &image.archive,
        )
        .await?;
    Ok(())
}

pub async fn run(api: &Api, name: &str, instance: &str, spec: &Spec, facts: &Facts) -> Result<()> {
    let mount = |kind: &str, source: &Path, target: &Path, options: &str| {
        let options: Vec<_> = options.split(',').collect();
        json!({"type": kind, "source": source, "destination": target, "options": options})
    };
    let binds = spec.binds.iter().map(|bind| {
        let options = format!(
            "{},{},nosuid,nodev",
            if bind.recursive { "rbind" } else { "bind" },
            if bind.write { "rw" } else { "ro" }
        );
        mount("bind", &bind.source, &bind.target, &options)
    });
    let mounts = binds.chain(
        TMPFS.map(|(target, options)| mount("tmpfs", "tmpfs".as_ref(), target.as_ref(), options)),
    );
    let mounts = mounts
        .map(serde_json::from_value)
        .collect::<Result<Vec<ContainerMount>, _>>()?;
    let namespace = |mode: &str| Namespace {
        nsmode: Some(mode.into()),
        value: None,
    };
    let mut options = ContainerCreateOpts::builder()
        .name(name)
        .hostname("sandbox")
        .labels([(INSTANCE_LABEL, instance), (GROUP_LABEL, spec.owner.name())])
        .image(spec.image.name())
        .entrypoint(&spec.command)
        .env(&spec.env)
        .env_host(false)
        .http_proxy(false)
        .work_dir(paths::GROUP)
        .user(format!("{}:{}", spec.user.0, spec.user.1))
        .net_namespace(namespace("none"))
        .drop_capabilities(["ALL"])
        .read_only_fs(true)
        .selinux_opts(["disable"])
        .mounts(mounts)
        .stop_timeout(0);
    if facts.rootless {
        options = options.user_namespace(namespace("keep-id"));
    }
    if needs_runc() {
        options = options.oci_runtime("runc");
    }

    // podman-api misspells `no_new_privileges`, so the request is finished and posted here.
    let mut body: Value = serde_json::from_str(&options.build().serialize()?)?;
    let limits = &spec.limits;
    body["no_new_privileges"] = true.into();
    body["image_volume_mode"] = "ignore".into();
    body["sdnotifyMode"] = "ignore".into();
    body["systemd"] = "false".into();
    body["log_configuration"] = json!({"driver": "k8s-file", "size": 1 << 20});
    body["r_limits"] = super::rlimits(limits, facts)
        .map(|(kind, max)| json!({"type": kind, "soft": max, "hard": max}))
        .into();
    body["resource_limits"] = json!({
        "memory": facts.memory.then(|| json!({"limit": limits.memory_bytes, "swap": limits.memory_bytes})),
        "pids": facts.pids.then(|| json!({"limit": limits.pids})),
        "cpu": limits.cpus.filter(|_| facts.cpus).map(|cpus| json!({"period": 100_000, "quota": (cpus * 1e5) as i64})),
    });
    Api::json(
        api.request(Method::POST, &format!("{BASE}/containers/create"))
            .json(&body),
    )
    .await?;
    Ok(client(api).containers().get(name).start(None).await?)
}

pub async fn remove(api: &Api, name: &str) -> Result<()> {
    match client(api)
        .containers()
        .get(name)
        .delete(&ContainerDeleteOpts::builder().force(true).build())
        .await
    {
        Err(podman_api::Error::Fault { code, .. }) if code == 404 => Ok(()),
        outcome => Ok(outcome?),
    }
}

pub async fn list(api: &Api, instance: &str) -> Result<Vec<String>> {
    let ours = ContainerListFilter::LabelKeyVal(INSTANCE_LABEL.into(), instance.into());
    let containers = client(api)
        .containers()
        .list(
            &ContainerListOpts::builder()
                .all(true)
                .filter([ours])
                .build(),
        )
        .await?;
    Ok(containers
        .into_iter()
        .filter_map(|container| container.id)
        .collect())
}

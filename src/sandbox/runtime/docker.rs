//! Docker, from the same spec.

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Facts, GROUP_LABEL, INSTANCE_LABEL,
    api::{Api, found},
};
use crate::{
    sandbox::spec::{HostTools, Spec, TMPFS},
    wire::paths,
};

pub async fn facts(api: &Api) -> Result<Facts> {
    let info = Api::json(api.request(Method::GET, "/info")).await?;
    let security = info["SecurityOptions"].to_string();
    ensure!(
        !security.contains("rootless") && !security.contains("userns"),
        "this Docker remaps users, so only its root could use the group's files; use Podman, or a rootful Docker"
    );
    let (version, has) = (
        info["ServerVersion"].as_str().unwrap_or_default().into(),
        |key| info[key] == true,
    );
    Ok(Facts {
        version,
        rootless: false,
        memory: has("MemoryLimit"),
        cpus: has("CpuCfsQuota"),
        pids: has("PidsLimit"),
    })
}

pub async fn has_image(api: &Api, name: &str) -> Result<bool> {
    Ok(
        found(Api::json(api.request(Method::GET, &format!("/images/{name}/json"))).await)?
            .is_some(),
    )
}

pub async fn import(api: &Api, image: &HostTools) -> Result<()> {
    let request = api
        .request(Method::POST, "/images/create")
        .query(&[("fromSrc", "-"), ("repo", &image.name)]);
    Api::bytes(
        request
            .header("content-type", "application/x-tar")
            .body(image.archive.clone()),
    )
    .await
    .map(drop)
}

pub async fn run(api: &Api, name: &str, instance: &str, spec: &Spec, facts: &Facts) -> Result<()> {
    let mounts = spec.binds.iter().map(|bind| {
        json!({
            "Type": "bind", "Source": bind.source, "Target": bind.target, "ReadOnly": !bind.write,
            "BindOptions": {"NonRecursive": !bind.recursive},
        })
    });
    let limits = &spec.limits;
    let body = json!({
        "Image": spec.image.name(),
        "Hostname": "sandbox",
        "Labels": {INSTANCE_LABEL: instance, GROUP_LABEL: spec.owner.name()},
        "Entrypoint": spec.command,
        "Env": spec.env.iter().map(|(name, value)| format!("{name}={value}")).collect::<Value>(),
        "WorkingDir": paths::GROUP,
        "User": format!("{}:{}", spec.user.0, spec.user.1),
        "HostConfig": {
            "NetworkMode": "none",
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges", "label=disable"],
            "ReadonlyRootfs": true,
            "Mounts": mounts.collect::<Value>(),
            "Tmpfs": Value::from_iter(TMPFS),
            "LogConfig": {"Type": "json-file", "Config": {"max-size": "1m"}},
            "Ulimits": super::rlimits(limits, facts).map(|(kind, max)| json!({"Name": kind, "Soft": max, "Hard": max})),
            "Memory": facts.memory.then_some(limits.memory_bytes),
            "MemorySwap": facts.memory.then_some(limits.memory_bytes),
            "PidsLimit": facts.pids.then_some(limits.pids),
            "NanoCpus": limits.cpus.filter(|_| facts.cpus).map(|cpus| (cpus * 1e9) as i64),
        },
    });
    Api::json(
        api.request(Method::POST, "/containers/create")
            .query(&[("name", name)])
            .json(&body),
    )
    .await?;
    Api::bytes(api.request(Method::POST, &format!("/containers/{name}/start")))
        .await
        .map(drop)
}

pub async fn remove(api: &Api, name: &str) -> Result<()> {
    found(
        Api::bytes(api.request(
            Method::DELETE,
            &format!("/containers/{name}?force=true&v=true"),
        ))
        .await,
    )
    .map(drop)
}

pub async fn list(api: &Api, instance: &str) -> Result<Vec<String>> {
    let filters = json!({"label": [format!("{INSTANCE_LABEL}={instance}")]}).to_string();
    let containers = Api::json(
        api.request(Method::GET, "/containers/json")
            .query(&[("all", "true"), ("filters", &filters)]),
    )
    .await?;
    Ok(containers
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|container| Some(container["Id"].as_str()?.into()))
        .collect())
}

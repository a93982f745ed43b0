//! Requests to Docker.

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    api::{Api, is_not_found, send, send_for_json},
    container::NewContainer,
    info::RuntimeInfo,
    names::Label,
};
use crate::sandbox::spec::{Access, Bind, HOSTNAME, HostToolsImage};

const NANO_CPUS_PER_CPU: f64 = 1e9;

pub async fn info(api: &Api) -> Result<RuntimeInfo> {
    let body = api.get_json("/info").await?;
    let security = body["SecurityOptions"].to_string();
    ensure!(
        !security.contains("rootless") && !security.contains("userns"),
        "this Docker remaps users, so only its root could use the group's files; use Podman, or a \
         rootful Docker"
    );
    Ok(RuntimeInfo {
        version: body["ServerVersion"].as_str().unwrap_or_default().into(),
        rootless: false,
        can_limit_memory: body["MemoryLimit"] == true,
        can_limit_cpus: body["CpuCfsQuota"] == true,
        can_limit_pids: body["PidsLimit"] == true,
    })
}

pub async fn has_image(api: &Api, name: &str) -> Result<bool> {
    match api.get_json(&format!("/images/{name}/json")).await {
        Ok(_) => Ok(true),
        Err(error) if is_not_found(&error) => Ok(false),
        Err(error) => Err(error),
    }
}

pub async fn import_image(api: &Api, image: &HostToolsImage) -> Result<()> {
    let request = api
        .request(Method::POST, "/images/create")
        .query(&[("fromSrc", "-"), ("repo", &image.name)])
        .header("content-type", "application/x-tar")
        .body(image.archive.clone());
    send(request).await?;
    Ok(())
}

pub async fn run(api: &Api, container: &NewContainer<'_>) -> Result<()> {
    let name = container.name;
    let create = api
        .request(Method::POST, "/containers/create")
        .query(&[("name", name)])
        .json(&create_body(container));
    send_for_json(create).await?;
    let start = api.request(Method::POST, &format!("/containers/{name}/start"));
    send(start).await?;
    Ok(())
}

fn create_body(container: &NewContainer<'_>) -> Value {
    let spec = container.spec;
    let labels = container.labels.map(|label| (label.key, label.value));
    let env: Value = spec
        .env
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    json!({
        "Image": spec.image.name(),
        "Hostname": HOSTNAME,
        "Labels": Value::from_iter(labels),
        "Entrypoint": spec.command,
        "Env": env,
        "WorkingDir": spec.working_dir,
        "User": spec.user.to_string(),
        "HostConfig": host_config(container),
    })
}

fn host_config(container: &NewContainer<'_>) -> Value {
    let spec = container.spec;
    let mounts: Value = spec.binds.iter().map(bind_mount).collect();
    let tmpfs: Value = spec
        .tmpfs
        .iter()
        .map(|tmpfs| (tmpfs.target, tmpfs.options))
        .collect();
    let rlimits: Value = container
        .rlimits()
        .map(|limit| json!({"Name": limit.name, "Soft": limit.value, "Hard": limit.value}))
        .collect();
    let nano_cpus = container
        .cpus_limit()
        .map(|cpus| (cpus * NANO_CPUS_PER_CPU) as i64);
    json!({
        "NetworkMode": "none",
        "Sysctls": spec.sysctls(),
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges", "label=disable"],
        "ReadonlyRootfs": true,
        "Mounts": mounts,
        "Tmpfs": tmpfs,
        "LogConfig": {"Type": "json-file", "Config": {"max-size": "1m"}},
        "Ulimits": rlimits,
        "Memory": container.memory_limit(),
        "MemorySwap": container.memory_limit(),
        "PidsLimit": container.pids_limit(),
        "NanoCpus": nano_cpus,
    })
}

fn bind_mount(bind: &Bind) -> Value {
    json!({
        "Type": "bind",
        "Source": bind.source,
        "Target": bind.target,
        "ReadOnly": bind.access == Access::ReadOnly,
        "BindOptions": {"NonRecursive": !bind.recursive},
    })
}

pub async fn remove(api: &Api, container: &str) -> Result<()> {
    let path = format!("/containers/{container}?force=true&v=true");
    match send(api.request(Method::DELETE, &path)).await {
        Ok(_) => Ok(()),
        Err(error) if is_not_found(&error) => Ok(()),
        Err(error) => Err(error),
    }
}

pub async fn list(api: &Api, label: Label<'_>) -> Result<Vec<String>> {
    let filters = json!({"label": [format!("{}={}", label.key, label.value)]}).to_string();
    let request = api
        .request(Method::GET, "/containers/json")
        .query(&[("all", "true"), ("filters", &filters)]);
    let Value::Array(containers) = send_for_json(request).await? else {
        return Ok(Vec::new());
    };
    let ids = containers
        .iter()
        .filter_map(|container| container["Id"].as_str());
    Ok(ids.map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        config::desired::Limits,
        domain::owner::Owner,
        platform::user::UserIds,
        sandbox::spec::{Image, Spec, Tmpfs},
    };

    fn spec() -> Spec {
        Spec {
            owner: Owner::Group("main".parse().unwrap()),
            image: Image::Named("tools".into()),
            command: vec!["agent".into()],
            working_dir: "/work".into(),
            env: [("TZ".into(), "UTC".into())].into(),
            user: UserIds { uid: 7, gid: 8 },
            binds: vec![Bind {
                source: "/srv/notes".into(),
                target: "/notes".into(),
                access: Access::ReadOnly,
                recursive: false,
            }],
            tmpfs: vec![Tmpfs {
                target: "/tmp",
                options: "rw,nosuid",
            }],
            limits: Limits {
                memory_bytes: 1024,
                cpus: Some(0.5),
                pids: 64,
            },
            max_file_bytes: Some(4096),
        }
    }

    #[test]
    fn the_request_holds_the_spec_and_only_the_limits_that_docker_can_enforce() {
        let body = create_body(&NewContainer {
            name: "name",
            labels: ["a", "b"].map(|key| Label { key, value: "1" }),
            spec: &spec(),
            info: &RuntimeInfo {
                version: String::new(),
                rootless: false,
                can_limit_memory: true,
                can_limit_cpus: true,
                can_limit_pids: false,
            },
        });
        assert_eq!(body["Labels"], json!({"a": "1", "b": "1"}));
        assert_eq!(body["Env"], json!(["TZ=UTC"]));
        assert_eq!(body["User"], "7:8");
        assert_eq!(body["WorkingDir"], "/work");

        let host = &body["HostConfig"];
        assert_eq!(host["NetworkMode"], "none");
        assert_eq!(host["Mounts"][0]["ReadOnly"], true);
        assert_eq!(host["Mounts"][0]["BindOptions"]["NonRecursive"], true);
        assert_eq!(host["Tmpfs"], json!({"/tmp": "rw,nosuid"}));
        assert_eq!(host["Memory"], 1024);
        let file_size = json!({"Name": "fsize", "Soft": 4096, "Hard": 4096});
        assert_eq!(host["Ulimits"][3], file_size);
        assert_eq!(host["NanoCpus"], 500_000_000);
        assert_eq!(host["PidsLimit"], Value::Null);
    }
}

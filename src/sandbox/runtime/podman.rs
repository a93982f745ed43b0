//! Requests to Podman, rootful or rootless.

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
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{
    api::{Api, send_for_json},
    container::NewContainer,
    info::RuntimeInfo,
    names::Label,
};
use crate::{
    platform::cgroups,
    sandbox::spec::{Access, Bind, HOSTNAME, HostToolsImage, Spec, Tmpfs},
};

/// The version of the API that podman-api speaks. It cannot parse the answers of version 5.
const API_BASE: &str = "/v4.3.1/libpod";

const MAX_LOG_BYTES: u64 = 1 << 20;

/// A limit on CPUs is given as the time that a container may run in each period of this length.
const CPU_PERIOD_MICROSECONDS: u32 = 100_000;

fn typed_client(api: &Api) -> Podman {
    Podman::unix(api.socket_path())
}

/// Whether Podman must use runc. Its default, crun, refuses a machine that mounts both versions of
/// cgroups.
pub fn needs_runc() -> bool {
    cgroups::both_versions_are_mounted() && which::which("runc").is_ok()
}

pub async fn info(api: &Api) -> Result<RuntimeInfo> {
    let body = api.get_json(&format!("{API_BASE}/info")).await?;
    let version = body["version"]["Version"].as_str().unwrap_or_default();
    let host = &body["host"];
    let rootless = host["security"]["rootless"] == true;
    let can_limit = |controller| !rootless || has_delegated_controller(host, controller);
    Ok(RuntimeInfo {
        version: version.into(),
        rootless,
        can_limit_memory: can_limit("memory"),
        can_limit_cpus: can_limit("cpu"),
        can_limit_pids: can_limit("pids"),
    })
}

/// Whether a rootless Podman may use this cgroup controller.
fn has_delegated_controller(host: &Value, controller: &str) -> bool {
    let Some(controllers) = host["cgroupControllers"].as_array() else {
        return false;
    };
    host["cgroupVersion"] == "v2" && controllers.iter().any(|name| name == controller)
}

pub async fn has_image(api: &Api, name: &str) -> Result<bool> {
    Ok(typed_client(api).images().get(name).exists().await?)
}

pub async fn import_image(api: &Api, image: &HostToolsImage) -> Result<()> {
    let options = ImageImportOpts::builder().reference(&image.name).build();
    let images = typed_client(api).images();
    images.import(&options, &image.archive).await?;
    Ok(())
}

pub async fn run(api: &Api, container: &NewContainer<'_>) -> Result<()> {
    create(api, container).await?;
    let created = typed_client(api).containers().get(container.name);
    Ok(created.start(None).await?)
}

async fn create(api: &Api, container: &NewContainer<'_>) -> Result<()> {
    // When Podman's service looks up the ids for two `keep-id` containers at once, it can give
    // them wrong ones, or crash.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
    let _guard = if container.info.rootless {
        Some(ONE_AT_A_TIME.lock().await)
    } else {
        None
    };
    let request = api
        .request(Method::POST, &format!("{API_BASE}/containers/create"))
        .json(&create_body(container)?);
    send_for_json(request).await?;
    Ok(())
}

/// podman-api misspells `no_new_privileges`, so we finish its request and send it ourselves.
fn create_body(container: &NewContainer<'_>) -> Result<Value> {
    let options = create_options(container)?;
    let mut body: Value = serde_json::from_str(&options.serialize()?)?;
    body["no_new_privileges"] = true.into();
    body["image_volume_mode"] = "ignore".into();
    body["sdnotifyMode"] = "ignore".into();
    body["systemd"] = "false".into();
    body["sysctl"] = json!(container.spec.sysctls());
    body["log_configuration"] = json!({"driver": "k8s-file", "size": MAX_LOG_BYTES});
    body["r_limits"] = container
        .rlimits()
        .map(|limit| json!({"type": limit.name, "soft": limit.value, "hard": limit.value}))
        .collect();
    body["resource_limits"] = resource_limits(container);
    Ok(body)
}

fn create_options(container: &NewContainer<'_>) -> Result<ContainerCreateOpts> {
    let spec = container.spec;
    let mut options = ContainerCreateOpts::builder()
        .name(container.name)
        .hostname(HOSTNAME)
        .labels(container.labels.map(|label| (label.key, label.value)))
        .image(spec.image.name())
        .entrypoint(&spec.command)
        .env(&spec.env)
        .env_host(false)
        .http_proxy(false)
        .work_dir(&spec.working_dir)
        .user(spec.user.to_string())
        .net_namespace(namespace("none"))
        .drop_capabilities(["ALL"])
        .read_only_fs(true)
        .selinux_opts(["disable"])
        .mounts(mounts(spec)?)
        .stop_timeout(0);
    if container.info.rootless {
        options = options.user_namespace(namespace("keep-id"));
    }
    if needs_runc() {
        options = options.oci_runtime("runc");
    }
    Ok(options.build())
}

fn namespace(mode: &str) -> Namespace {
    Namespace {
        nsmode: Some(mode.into()),
        value: None,
    }
}

fn mounts(spec: &Spec) -> serde_json::Result<Vec<ContainerMount>> {
    let binds = spec.binds.iter().map(bind_mount);
    let tmpfs = spec.tmpfs.iter().map(tmpfs_mount);
    binds.chain(tmpfs).map(serde_json::from_value).collect()
}

fn bind_mount(bind: &Bind) -> Value {
    let recursion = if bind.recursive { "rbind" } else { "bind" };
    let access = match bind.access {
        Access::ReadOnly => "ro",
        Access::ReadWrite => "rw",
    };
    let options = [recursion, access, "nosuid", "nodev"];
    mount("bind", &bind.source, &bind.target, &options)
}

fn tmpfs_mount(tmpfs: &Tmpfs) -> Value {
    let options: Vec<_> = tmpfs.options.split(',').collect();
    mount("tmpfs", "tmpfs".as_ref(), tmpfs.target.as_ref(), &options)
}

fn mount(kind: &str, source: &Path, target: &Path, options: &[&str]) -> Value {
    json!({"type": kind, "source": source, "destination": target, "options": options})
}

fn resource_limits(container: &NewContainer<'_>) -> Value {
    let memory = container
        .memory_limit()
        .map(|bytes| json!({"limit": bytes, "swap": bytes}));
    let pids = container.pids_limit().map(|pids| json!({"limit": pids}));
    let cpu = container.cpus_limit().map(|cpus| {
        let quota = (cpus * f64::from(CPU_PERIOD_MICROSECONDS)) as i64;
        json!({"period": CPU_PERIOD_MICROSECONDS, "quota": quota})
    });
    json!({"memory": memory, "pids": pids, "cpu": cpu})
}

pub async fn remove(api: &Api, container: &str) -> Result<()> {
    let options = ContainerDeleteOpts::builder().force(true).build();
    let container = typed_client(api).containers().get(container);
    match container.delete(&options).await {
        Err(podman_api::Error::Fault { code, .. }) if code == StatusCode::NOT_FOUND.as_u16() => {
            Ok(())
        }
        outcome => Ok(outcome?),
    }
}

pub async fn list(api: &Api, label: Label<'_>) -> Result<Vec<String>> {
    let filter = ContainerListFilter::LabelKeyVal(label.key.into(), label.value.into());
    let options = ContainerListOpts::builder()
        .all(true)
        .filter([filter])
        .build();
    let containers = typed_client(api).containers().list(&options).await?;
    let ids = containers.into_iter().filter_map(|container| container.id);
    Ok(ids.collect())
}

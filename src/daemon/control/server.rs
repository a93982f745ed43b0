//! The daemon's end of the control socket. Whoever can open it is an operator.

use std::{env, fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use futures::StreamExt;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::{
    net::UnixStream,
    runtime::Handle,
    sync::{mpsc, oneshot},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::{CONFIG, Reader, Request, SOCKET, Writer, halves, signpost, terminal};
use crate::{
    daemon::{Parts, status},
    doctor,
    domain::{audit::AuditKind, ids::random_id, json::on_one_line, names::Name, sync::lock},
    gateway::mcp,
    platform::socket,
    schedule,
    store::{Topic, audit::AuditFilter as Filter},
    tools::{Ask, Caller},
};

/// It is served until this is dropped.
pub struct Socket {
    files: Vec<PathBuf>,
    _server: AbortOnDropHandle<()>,
}

impl Socket {
    pub(in crate::daemon) fn open(parts: &Arc<Parts>) -> Result<Self> {
        // Under systemd it lies outside the private state directory, where the operators' group can reach it.
        let of_systemd = env::var_os("RUNTIME_DIRECTORY")
            .map(PathBuf::from)
            .filter(|dir| dir.to_string_lossy().contains("nonnaclaw"));
        let private = parts.with.state_dir.run().join(SOCKET);
        let (path, mode) =
            of_systemd.map_or((private.clone(), 0o600), |dir| (dir.join(SOCKET), 0o660));
        let config = parts.with.state_dir.run().join(CONFIG);
        let _ = fs::remove_file(&config);
        std::os::unix::fs::symlink(&parts.source.file, config)?;
        let listener = socket::listen(&path, mode)
            .with_context(|| format!("cannot listen on {}", path.display()))?;
        let mut files: Vec<_> = signpost(&parts.source.file)
            .into_iter()
            .chain(Some(private).filter(|private| *private != path))
            .collect();
        for link in &files {
            let _ = fs::remove_file(link);
            let _ = std::os::unix::fs::symlink(&path, link);
        }
        files.push(path);
        let parts = parts.clone();
        let server = tokio::spawn(async move {
            let mut clients = JoinSet::new();
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(clients.spawn(serve(parts.clone(), stream))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
                while clients.try_join_next().is_some() {}
            }
        });
        Ok(Self {
            files,
            _server: AbortOnDropHandle::new(server),
        })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.files
            .iter()
            .for_each(|file| drop(fs::remove_file(file)));
    }
}

impl Writer {
    pub(super) async fn answer(&mut self, outcome: Result<impl Serialize>) -> Result<()> {
        self.send(&outcome.map_err(|error| format!("{error:#}")))
            .await
    }
}

async fn serve(parts: Arc<Parts>, stream: UnixStream) -> Result<()> {
    let (mut reader, mut writer) = halves(stream);
    let (store, dispatcher, desired) = (&parts.store, &parts.dispatcher, parts.desired());
    let stopping = || anyhow!("the daemon is stopping");
    match reader.next().await {
        Err(error) => {
            writer
                .answer(Err::<(), _>(error.context(
                    "the daemon does not know this request; is it of another version?",
                )))
                .await
        }
        Ok(Request::Status) => writer.answer(status::report(&parts).await).await,
        Ok(Request::Doctor) => {
            let source = parts.source.clone();
            // It reads the whole database and walks every mount.
            let checks = tokio::task::spawn_blocking(move || {
                Handle::current().block_on(doctor::examine(&source, true))
            });
            writer.answer(checks.await.map_err(Into::into)).await
        }
        Ok(Request::Config) => {
            let merged = RawValue::from_string(lock(&parts.config).merged.clone());
            writer.answer(merged.map_err(Into::into)).await
        }
        Ok(Request::Reload) => {
            let (done, outcome) = oneshot::channel();
            let _ = parts.reloads.send(done).await;
            writer
                .answer(outcome.await.unwrap_or_else(|_| Err(stopping())))
                .await
        }
        Ok(Request::Unregister { name }) => {
            let (done, outcome) = oneshot::channel();
            let _ = dispatcher
                .daemon
                .send(Ask::Register {
                    name,
                    chats: None,
                    done,
                })
                .await;
            writer
                .answer(outcome.await.unwrap_or_else(|_| Err(stopping())))
                .await
        }
        Ok(Request::Tasks(query)) => {
            writer
                .answer(store.run(move |db| schedule::list(db, &query)).await)
                .await
        }
        Ok(Request::Task { name, action }) => {
            store.audit(
                "",
                AuditKind::Schedule,
                &name,
                &format!("{action:?}, by an operator"),
            );
            writer
                .answer(
                    store
                        .run(move |db| schedule::act(db, &desired, &name, action))
                        .await,
                )
                .await
        }
        Ok(Request::Approve { code, approve }) => {
            writer
                .answer(
                    dispatcher
                        .approvals
                        .answer(&code, approve)
                        .map_err(|why| anyhow!(why)),
                )
                .await
        }
        Ok(Request::Log { filter, follow }) => log(&parts, filter, follow, reader, writer).await,
        Ok(Request::Chat { group, interactive }) => {
            terminal::serve(&parts, group, interactive, reader, writer).await
        }
        Ok(Request::Connect { group, scope }) => {
            connect(&parts, group, scope, reader, writer).await
        }
    }
}

async fn log(
    parts: &Parts,
    mut filter: Filter,
    follow: bool,
    mut reader: Reader,
    mut writer: Writer,
) -> Result<()> {
    let mut written = parts.store.watch(Topic::Audit);
    // On a full disk this waits in vain, and what is on disk is still worth showing.
    let _ = tokio::time::timeout(Duration::from_secs(1), parts.store.flush_audit()).await;
    loop {
        let asked = filter.clone();
        let (entries, newest) = parts
            .store
            .run(move |db| Ok((db.audit_trail(&asked)?, db.newest_audit_id()?)))
            .await?;
        (filter.after, filter.limit) = (newest, None);
        writer.answer(Ok(entries)).await?;
        tokio::select! {
            _ = written.changed(), if follow => {}
            _ = reader.0.next() => return Ok(()),
        }
    }
}

fn ensure_declared(parts: &Parts, group: &Name, scope: Option<&Name>) -> Result<()> {
    let found = parts
        .dispatcher
        .group(group)
        .with_context(|| format!("there is no group `{group}`"))?;
    ensure!(
        scope.is_none_or(|scope| found.scopes.contains_key(scope)),
        "the group `{group}` has no such scope"
    );
    Ok(())
}

async fn connect(
    parts: &Parts,
    group: Name,
    scope: Option<Name>,
    reader: Reader,
    mut writer: Writer,
) -> Result<()> {
    let found = ensure_declared(parts, &group, scope.as_ref());
    let served = found.is_ok();
    writer.answer(found).await?;
    let caller = Caller {
        group,
        inside: false,
        scope: scope.map(|scope| scope.to_string()),
    };
    let client = mcp::Client {
        gateway: parts.gateway.clone(),
        caller,
        session: random_id(),
    };
    let (notes, mut outgoing) = mpsc::channel::<bytes::Bytes>(16);
    let lines = reader
        .0
        .take_while(|line| std::future::ready(served && line.is_ok()))
        .filter_map(|line| std::future::ready(line.ok()));
    let incoming = lines
        .filter(|line| std::future::ready(!line.trim().is_empty()))
        .map(String::into_bytes);
    let sending = async {
        while let Some(message) = outgoing.recv().await {
            writer.line(&on_one_line(&message)).await?;
        }
        anyhow::Ok(())
    };
    let talking = async move {
        client.converse(incoming, &notes).await;
        Ok(())
    };
    tokio::try_join!(talking, sending).map(drop)
}

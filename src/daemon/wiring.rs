//! Builds the daemon's parts, from the lowest up, and hands each one what it uses.

use std::{collections::BTreeMap, sync::Arc};

use axum::Router;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use super::{reconcile::Reconciler, targets::Targets, upkeep::Upkeep};
use crate::{
    alert::Alerts,
    api::{
        client::Client,
        routes::{
            self,
            changes::ChangesApi,
            chat::ChatApi,
            config::ConfigApi,
            connect::ConnectApi,
            control::ControlApi,
            doctor::DoctorApi,
            groups::GroupsApi,
            history::HistoryApi,
            login::LoginApi,
            memory::{self, MemoryApi},
            metrics,
            queue::QueueApi,
            skills::SkillsApi,
            status::StatusApi,
            terminal::TerminalApi,
            web_access::WebAccessApi,
        },
    },
    channel::registry::Channels,
    config::{
        Source,
        desired::{Desired, Settings},
        live::{LiveConfig, Reloader},
    },
    domain::{hints::Hints, state_dir::StateDir, tasks::Tasks},
    egress::EgressProxy,
    gateway::{Port, Sockets, mcp::McpServer},
    hook::Hooks,
    http::quota::Quotas,
    mcp::{Snapshot, Supervision, services::Services},
    packages::PackageUser,
    proxy::ModelProxy,
    sandbox::{Runtime, links::Links, pool::Pool},
    store::Store,
    tools::{Approver, Dispatcher, HostTools, Registration, Relay, SandboxServers, Scopes},
    turn::{
        active::ActiveTurns, activity::ActivityFeed, approvals::Approvals,
        availability::Availability, commands::Commands, executor::Executor, queue::Queue,
    },
    web,
};

/// The parts that run by themselves, or that have to be stopped. None of them has started yet.
pub struct Workers {
    pub config: LiveConfig,
    pub queue: Queue,
    pub executor: Arc<Executor>,
    pub commands: Commands,
    pub upkeep: Upkeep,
    pub alerts: Alerts,
    pub pool: Arc<Pool>,
    pub runtime: Arc<Runtime>,
    pub channels: Arc<Channels>,
    pub tasks: Tasks,
    /// Counts the terminals that are open.
    pub terminals: TaskTracker,
}

pub struct Wired {
    pub workers: Workers,
    pub reconciler: Reconciler,
    /// The operator's API.
    pub api: Router,
}

/// The parts start with these settings and an otherwise empty config.
pub fn wire(source: Source, settings: Arc<Settings>, store: Store, reloader: Reloader) -> Wired {
    let state_dir = StateDir::new(&settings.state_dir);
    let tasks = Tasks::default();
    let runtime = Arc::new(Runtime::new(&settings.sandbox, state_dir.clone()));
    let nothing = Arc::new(Desired::empty(settings));
    let (config_sender, config) = LiveConfig::new(nothing.clone());
    let (snapshot_sender, current) = watch::channel(Snapshot {
        desired: nothing,
        bridges: BTreeMap::new(),
    });

    // Sandboxes, channels and turns.
    let egress = Arc::new(EgressProxy::new(
        Some(store.clone()),
        Hints::new(state_dir.clone()),
        tasks.clone(),
    ));
    let upgraded_skills = watch::Sender::default();
    let supervision = Supervision::new(
        config.clone(),
        runtime.clone(),
        egress.clone(),
        PackageUser::Daemon(upgraded_skills.clone()),
        tasks.clone(),
    );
    let links = Arc::new(Links::default());
    let pool = Arc::new(Pool::new(
        runtime.clone(),
        links.clone(),
        config.clone(),
        tasks.clone(),
    ));
    let services = Arc::new(Services::new(supervision.clone()));
    let channels = Arc::new(Channels::new(current.clone(), store.clone()));
    let turns = Arc::new(ActiveTurns::default());
    let availability = Arc::new(Availability::new(store.clock()));
    let activity = ActivityFeed::default();
    let approvals = Arc::new(Approvals::new(activity.clone()));

    // Tools.
    let registration = Registration::new(
        state_dir.clone(),
        config.clone(),
        reloader.clone(),
        store.clone(),
        tasks.clone(),
    );
    let sandbox_servers = Arc::new(SandboxServers::new(pool.clone(), supervision.clone()));
    let scopes = Arc::new(Scopes::new(current.clone(), sandbox_servers.clone()));
    let host_tools = HostTools {
        store: store.clone(),
        config: config.clone(),
        registration: registration.clone(),
    };
    let approver = Approver {
        approvals: approvals.clone(),
        store: store.clone(),
        config: config.clone(),
    };
    let dispatcher = Dispatcher::new(
        scopes.clone(),
        host_tools,
        approver,
        turns.clone(),
        store.clone(),
    );
    let relay = Relay {
        scopes,
        turns: turns.clone(),
        store: store.clone(),
    };

    // The gateway.
    let quotas = Arc::new(Quotas::default());
    let bridges_changed = supervision.changed.clone();
    let mcp = Arc::new(McpServer::new(
        dispatcher,
        relay,
        config.clone(),
        bridges_changed,
        quotas.clone(),
        store.clone(),
    ));
    let sockets = Sockets {
        state_dir,
        mcp: mcp.clone(),
        models: ModelProxy::new(
            config.clone(),
            store.clone(),
            turns.clone(),
            availability.clone(),
            quotas,
        ),
        egress,
        config: config.clone(),
        links,
        store: store.clone(),
        tasks: tasks.clone(),
    };

    // The API.
    let login = LoginApi::new(
        source.clone(),
        supervision.state_dir.clone(),
        Some(current.clone()),
    );
    let skills = SkillsApi {
        current: current.clone(),
        store: store.clone(),
    };
    let status = Arc::new(StatusApi {
        current,
        sandbox_servers: sandbox_servers.clone(),
        reloader: reloader.clone(),
        store: store.clone(),
        runtime: runtime.clone(),
        pool: pool.clone(),
        turns: turns.clone(),
        availability: availability.clone(),
        approvals: approvals.clone(),
        channels: channels.clone(),
        services: services.clone(),
        hints: supervision.sandboxes.hints.clone(),
        packages: supervision.packages.clone(),
    });
    let control = ControlApi {
        store: store.clone(),
        config: config.clone(),
        turns: turns.clone(),
        approvals: approvals.clone(),
        activity: activity.clone(),
    };
    let terminals = TaskTracker::new();
    let terminal = TerminalApi::new(
        store.clone(),
        config.clone(),
        approvals.clone(),
        activity.clone(),
        terminals.clone(),
    );
    let memory = MemoryApi {
        store: store.clone(),
        state_dir: supervision.state_dir.clone(),
        server: memory::ServedBy::Daemon {
            config: config.clone(),
            turns: turns.clone(),
            pool: pool.clone(),
        },
    };
    let api = routes::combine([
        memory.routes(),
        status.clone().routes(),
        control.routes(),
        login.routes(),
        skills.routes(),
        terminal.routes(),
        ChatApi {
            store: store.clone(),
            config: config.clone(),
            turns: turns.clone(),
            activity: activity.clone(),
        }
        .routes(),
        ChangesApi {
            store: store.clone(),
            activity: activity.clone(),
            skills_changed: supervision.changed.subscribe(),
        }
        .routes(),
        GroupsApi {
            source: source.clone(),
            config: config.clone(),
        }
        .routes(),
        WebAccessApi {
            store: store.clone(),
            config: Some(config.clone()),
        }
        .routes(),
        QueueApi {
            availability: availability.clone(),
            store: store.clone(),
            config: config.clone(),
        }
        .routes(),
        HistoryApi {
            store: store.clone(),
            has_daemon: true,
        }
        .routes(),
        DoctorApi {
            source,
            config: config.clone(),
            sandbox_servers,
            status: status.clone(),
        }
        .routes(),
        ConfigApi {
            config: config.clone(),
            reloader,
            registration,
        }
        .routes(),
        ConnectApi {
            config: config.clone(),
            mcp: mcp.clone(),
            tasks: tasks.clone(),
        }
        .routes(),
    ]);
    let alerts = Alerts {
        status: status.clone(),
        store: store.clone(),
        config: config.clone(),
        availability: availability.clone(),
        skills_changed: supervision.changed.subscribe(),
    };
    let hooks = Hooks::new(store.clone(), config.clone());
    let port = Port {
        config: config.clone(),
        mcp,
        page: web::routes(Client::local(api.clone())),
        page_path: web::ROOT,
        public_routes: metrics::routes(status).merge(hooks.routes()),
    };

    let reconciler = Reconciler::new(Targets {
        config: config_sender,
        snapshots: snapshot_sender,
        sockets: Arc::new(sockets),
        port: Arc::new(port),
        supervision,
        upgraded_skills,
        services,
        channels: channels.clone(),
        turns: turns.clone(),
        store: store.clone(),
    });
    let workers = Workers {
        alerts,
        queue: Queue {
            store: store.clone(),
            config: config.clone(),
            turns: turns.clone(),
            availability: availability.clone(),
            activity,
        },
        executor: Arc::new(Executor::new(
            pool.clone(),
            store.clone(),
            availability.clone(),
        )),
        commands: Commands {
            store: store.clone(),
            config: config.clone(),
            turns,
            approvals,
            availability,
        },
        upkeep: Upkeep {
            store,
            config: config.clone(),
            runtime: runtime.clone(),
        },
        config,
        pool,
        runtime,
        channels,
        tasks,
        terminals,
    };
    Wired {
        workers,
        reconciler,
        api,
    }
}

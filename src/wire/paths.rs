//! Where things are inside a sandbox.

/// The group's files and memory; the working directory.
pub const GROUP: &str = "/workspace/group";
/// Memory that all groups share.
pub const GLOBAL: &str = "/workspace/global";
/// Declared mounts, each under its name.
pub const EXTRA: &str = "/workspace/extra";
/// The playbooks that the config gives the group, each under its name.
pub const PLAYBOOKS: &str = "/workspace/playbooks";
/// The playbooks that the agent writes. Claude Code looks for them here too.
pub const OWN_PLAYBOOKS: &str = "/workspace/group/.claude/skills";
/// File IPC. An empty tmpfs when the sandbox starts.
pub const IPC: &str = "/workspace/ipc";
/// `HOME`. It outlives the sandbox, and no other group sees it.
pub const HOME: &str = "/home/agent";
/// The directory of the group's socket.
pub const RUN: &str = "/run/nonnaclaw";
/// The socket's name in [`RUN`].
pub const SOCKET: &str = "gateway.sock";
/// The name in [`RUN`] of the socket on which a skill's container is told what to start.
pub const CONTROL_SOCKET: &str = "control.sock";
/// The daemon's own binary.
pub const BINARY: &str = "/opt/nonnaclaw/nonnaclaw";
/// The loopback address that the agent forwards to the socket.
pub const GATEWAY: &str = "127.0.0.1:19701";

# What services.nonnaclaw puts on the system. Podman has a unit of its own, because it cannot run
# under most of the hardening that the daemon can.
{
  config,
  lib,
  pkgs,
  ...
}:

let
  cfg = config.services.nonnaclaw;
  unit = config.systemd.services.nonnaclaw;

  stateDir = "/var/lib/nonnaclaw";
  podmanSocket = "/run/nonnaclaw-podman.sock";
  hardening = import ./hardening.nix;

  secrets = import ./secrets.nix {
    inherit lib;
    inherit (cfg) settings;
  };

  configFile = import ./config.nix {
    inherit
      lib
      pkgs
      cfg
      stateDir
      podmanSocket
      ;
    # Even a derivation that is never built is written to the store.
    settings = if secrets.leaks == [ ] then cfg.settings else { };
  };

  skillPaths = lib.concatMap (skill: skill.paths or [ ]) (
    lib.attrValues (cfg.settings.skills or { })
  );
  groups = import ./groups.nix {
    inherit lib;
    inherit (cfg) settings;
  };
  mounts = groups.mounts ++ skillPaths;
  hosts = list: map (host: "${host}") (lib.catAttrs "host" list);
  written = hosts (lib.filter (mount: mount.write or false) mounts);
  writePaths = cfg.writePaths ++ lib.toList (cfg.settings.daemon.state_dir or [ ]);

  # Only the paths that the hardening hides enter the units, since changing a unit restarts it.
  hidden = lib.filter (path: lib.match "/(home|root|run/user|tmp|var/tmp)(/.*)?" path != null) (
    cfg.readPaths
    ++ hosts mounts
    ++ groups.folders
    ++ lib.optional (lib.isString cfg.configFile) (dirOf cfg.configFile)
  );

  # With "-", a path that is missing stops only what needs it.
  quotePaths =
    paths:
    map (path: ''"-${lib.replaceStrings [ "%" ] [ "%%" ] (lib.escape [ "\\" "\"" ] path)}"'') (
      lib.unique paths
    );

  common = writable: {
    User = "nonnaclaw";
    Group = "nonnaclaw";
    StateDirectoryMode = "0700";
    BindPaths = quotePaths writable;
    BindReadOnlyPaths = quotePaths (lib.subtractLists writable hidden);
  };

  loaded = map (entry: lib.head (lib.splitString ":" entry)) (
    unit.serviceConfig.LoadCredential ++ lib.toList (unit.serviceConfig.LoadCredentialEncrypted or [ ])
  );

  refuse = problems: explain: {
    assertion = problems == [ ];
    message = "services.nonnaclaw: ${explain (lib.concatStringsSep ", " problems)}";
  };

  # Runs a command with the service's user, files and secrets, as `skill setup` and `backup` need.
  admin =
    let
      # systemd-run expands no specifiers.
      property = name: value: "--property=${name}=${lib.replaceStrings [ "%%" ] [ "%" ] value}";
      same = name: map (property name) (lib.toList unit.serviceConfig.${name});
      flags = lib.concatMap same [
        "BindPaths"
        "BindReadOnlyPaths"
        "EnvironmentFile"
        "LoadCredential"
        "ProtectHome"
        "StateDirectory"
        "StateDirectoryMode"
        "UMask"
        "User"
      ];
      # A skill's set-up step runs in its container, and may need the proxy.
      podman = map (name: property name "nonnaclaw-podman.socket") [
        "Wants"
        "After"
      ];
      environment = lib.mapAttrsToList (name: value: "--setenv=${name}=${value}") (
        config.networking.proxy.envVars // { inherit (unit.environment) PATH; }
      );
    in
    pkgs.writeShellScriptBin "nonnaclaw-admin" ''
      exec systemd-run --quiet --collect --wait --pty --pipe --expand-environment=no \
        ${lib.escapeShellArgs (flags ++ podman ++ environment)} \
        -- ${lib.getExe cfg.package} "$@"
    '';
in
{
  config = lib.mkIf cfg.enable {
    assertions = [
      (refuse secrets.leaks (names: ''
        these settings would put a secret in the Nix store, which every user can read: ${names}.
        Write { credential = "NAME"; }, { env = "NAME"; } or { file = "/run/secrets/NAME"; }, with the path in quotes.
      ''))
      (refuse (lib.subtractLists loaded secrets.credentials) (
        names: "the settings use credentials that `credentials` does not declare: ${names}."
      ))
      (refuse (lib.filter (host: !lib.hasPrefix "/" host && !lib.hasPrefix "{state}" host) (
        hosts mounts
      )) (names: "a mount needs an absolute path, as the service has no home of yours: ${names}."))
      (refuse (lib.filter (path: !lib.hasPrefix "/" path) groups.paths) (names: ''
        playbooks and a file of instructions need an absolute path, such as "''${./playbooks}/*": ${names}.
      ''))
    ];

    users.users.nonnaclaw = {
      isSystemUser = true;
      group = "nonnaclaw";
      home = stateDir;
      autoSubUidGidRange = true;
    };
    users.groups.nonnaclaw.members = cfg.operators;

    # Podman's files in /etc, without the rootful socket of virtualisation.podman.enable.
    virtualisation.containers.enable = true;

    environment.systemPackages = [
      cfg.package
      admin
    ];
    environment.etc."nonnaclaw/config.toml".source = configFile;

    systemd.sockets.nonnaclaw-podman = {
      description = "Podman socket for nonnaclaw";
      listenStreams = [ podmanSocket ];
      socketConfig = {
        SocketUser = "nonnaclaw";
        SocketMode = "0600";
      };
    };

    systemd.services = {
      nonnaclaw = {
        description = "nonnaclaw assistant";
        wantedBy = [ "multi-user.target" ];
        wants = [
          "network-online.target"
          "nonnaclaw-podman.socket"
        ];
        # Stopping runs in reverse, so Podman is still there while turns drain.
        after = [
          "network-online.target"
          "nonnaclaw-podman.socket"
          "nonnaclaw-podman.service"
        ];
        path = [ cfg.package ] ++ cfg.skillPackages;
        environment = config.networking.proxy.envVars;
        reloadTriggers = [ configFile ];
        serviceConfig =
          hardening.daemon
          // common writePaths
          // {
            Type = "notify-reload";
            ExecStart = "${lib.getExe cfg.package} run -c /etc/nonnaclaw/config.toml";
            Restart = "on-failure";
            RestartSec = 5;
            WatchdogSec = 60;
            # The daemon stops its own skills, once the last replies have gone through them.
            KillMode = "mixed";
            StateDirectory = "nonnaclaw";
            RuntimeDirectory = "nonnaclaw";
            RuntimeDirectoryMode = "0750";
            LoadCredential = lib.mapAttrsToList (name: path: "${name}:${path}") cfg.credentials;
            EnvironmentFile = lib.optional (cfg.environmentFile != null) cfg.environmentFile;
          };
      };

      nonnaclaw-podman = {
        description = "Rootless Podman for nonnaclaw";
        partOf = [ "nonnaclaw.service" ];
        stopIfChanged = false;
        path = [ "/run/wrappers" ];
        environment = {
          HOME = "/var/lib/nonnaclaw-podman";
          XDG_RUNTIME_DIR = "/run/nonnaclaw-podman";
        };
        serviceConfig =
          hardening.podman
          // common (writePaths ++ written)
          // {
            Type = "exec";
            # With no user session to ask, runc makes each sandbox's cgroup beside its own, where the
            # unit's delegation lets it set limits.
            ExecStart = "${lib.getExe config.virtualisation.podman.package} --cgroup-manager=cgroupfs --runtime=${lib.getExe pkgs.runc} --log-level=warn system service --time=0";
            # Until this is done, Podman reports that it cannot set limits, and the daemon asks for none.
            ExecStartPre = "${pkgs.bash}/bin/sh -c 'echo +cpu +memory +pids >/sys/fs/cgroup/system.slice/%n/cgroup.subtree_control'";
            Delegate = true;
            DelegateSubgroup = "podman";
            # A sandbox that runs out of memory must not take the others with it.
            OOMPolicy = "continue";
            PrivateNetwork = true;
            StateDirectory = "nonnaclaw nonnaclaw-podman";
            RuntimeDirectory = "nonnaclaw-podman";
            RuntimeDirectoryMode = "0700";
          };
      };
    };
  };
}

rec {
  # All that rootless Podman bears. It needs the setuid newuidmap, namespaces, and a /proc with
  # nothing mounted over it.
  podman = {
    KeyringMode = "private";
    LockPersonality = true;
    PrivateTmp = true;
    ProtectClock = true;
    ProtectHome = "tmpfs";
    ProtectKernelModules = true;
    ProtectSystem = "strict";
    RestrictAddressFamilies = "AF_UNIX AF_INET AF_INET6 AF_NETLINK";
    RestrictRealtime = true;
    SystemCallArchitectures = "native";
    UMask = "0077";
  };

  # Skills on the host inherit this. They need the network, and Node's need MemoryDenyWriteExecute off.
  # The web proxy uses AF_NETLINK to learn this machine's addresses, which it refuses.
  daemon = podman // {
    CapabilityBoundingSet = "";
    DevicePolicy = "closed";
    NoNewPrivileges = true;
    PrivateDevices = true;
    PrivateUsers = true;
    ProtectControlGroups = true;
    ProtectHostname = true;
    ProtectKernelLogs = true;
    ProtectKernelTunables = true;
    ProtectProc = "invisible";
    RestrictNamespaces = true;
    RestrictSUIDSGID = true;
    SystemCallErrorNumber = "EPERM";
    SystemCallFilter = [
      "@system-service"
      "~@privileged"
    ];
  };
}

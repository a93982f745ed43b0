# Builds /etc/nonnaclaw/config.toml, which includes the sandbox's paths, `settings` and `configFile`.
{
  lib,
  pkgs,
  cfg,
  settings,
  stateDir,
  podmanSocket,
}:

let
  format = pkgs.formats.toml { };

  tools = pkgs.buildEnv {
    name = "nonnaclaw-agent-tools";
    paths = cfg.agentPackages ++ map lib.lowPrio (import ./tools.nix pkgs);
    pathsToLink = [ "/bin" ];
  };

  known.sandbox = {
    socket = podmanSocket;
    path = [ "${tools}/bin" ];
    system_paths = [
      "/etc/ssl/certs/ca-certificates.crt"
      "${pkgs.tzdata}/share/zoneinfo" # the TZDIR of every NixOS service
    ];
  };

  # The store holds this config and every other service's, so a sandbox gets only the closure of
  # its tools. That is known only at build time.
  system = pkgs.runCommand "nonnaclaw-system.json" { nativeBuildInputs = [ pkgs.jq ]; } ''
    jq --raw-input --null-input --argjson known ${lib.escapeShellArg (builtins.toJSON known)} \
      '$known | .sandbox.system_paths += [inputs]' \
      ${pkgs.closureInfo { rootPaths = [ tools ]; }}/store-paths >$out
  '';

  layers = format.generate "nonnaclaw-layers.toml" {
    daemon = {
      state_dir = stateDir;
    }
    // lib.optionalAttrs (lib.isString cfg.configFile) {
      lock_file = "${dirOf cfg.configFile}/nonnaclaw.lock";
    };
    include = [
      "${system}"
      "${format.generate "nonnaclaw-settings.toml" settings}"
    ]
    ++ lib.optional (cfg.configFile != null) "${cfg.configFile}";
  };
in
pkgs.runCommand "nonnaclaw.toml" { } ''
  ${lib.optionalString cfg.checkConfig "${lib.getExe cfg.package} check ${layers}"}
  cp ${layers} $out
''

{
  config,
  lib,
  pkgs,
  ...
}:

let
  inherit (lib) literalExpression mkOption types;

  cfg = config.services.nonnaclaw;
  format = pkgs.formats.toml { };

  # A string, since Nix would copy a path into the store.
  outsideStore = types.pathWith {
    absolute = true;
    inStore = false;
  };

  groups = import ./nix/groups.nix {
    inherit lib;
    inherit (cfg) settings;
  };
in
{
  imports = [ ./nix/service.nix ];

  options.services.nonnaclaw = {
    enable = lib.mkEnableOption "nonnaclaw, a personal assistant that lives in your chats";

    package = mkOption {
      type = types.package;
      default = pkgs.nonnaclaw or (pkgs.callPackage ./nix/package.nix { });
      defaultText = literalExpression "pkgs.nonnaclaw or (pkgs.callPackage ./nix/package.nix { })";
      description = "The nonnaclaw package to use.";
    };

    settings = mkOption {
      type = types.submodule { freeformType = format.type; };
      default = { };
      example = literalExpression ''
        {
          models.default = {
            api = "anthropic";
            model = "claude-sonnet-5-6";
            key.credential = "anthropic";
          };
          groups.main.admin = true;
        }
      '';
      description = ''
        The config, with the keys that {command}`nonnaclaw schema` prints.
        A change reloads the service.
      '';
    };

    configFile = mkOption {
      type = types.nullOr types.path;
      default = null;
      example = "/srv/assistant/config.toml";
      description = ''
        A config file that is layered over {option}`settings`. Given as a string, it stays
        where it is, such as in a git checkout, and an edit applies with no rebuild.
      '';
    };

    checkConfig = mkOption {
      type = types.bool;
      default =
        pkgs.stdenv.buildPlatform.canExecute pkgs.stdenv.hostPlatform
        && !lib.any outsideStore.check ([ cfg.configFile ] ++ groups.paths);
      defaultText = lib.literalMD ''
        true, unless cross-compiling, or `configFile`, a playbook or a file of instructions is
        outside the store
      '';
      description = ''
        Whether to run {command}`nonnaclaw check` at build time. The build sees only the store, so
        turn this off if `include` or a skill's `from` names a path outside it.
      '';
    };

    credentials = mkOption {
      type = types.attrsOf outsideStore;
      default = { };
      example.anthropic = "/run/secrets/anthropic";
      description = ''
        Files that the config can name as `{ credential = "NAME"; }`. They may belong to root, and
        are read when the service starts. To rotate a secret live, use `{ file = "…"; }` instead.
      '';
    };

    environmentFile = mkOption {
      type = types.nullOr outsideStore;
      default = null;
      example = "/run/secrets/nonnaclaw.env";
      description = ''
        Variables that the config can name as `{ env = "NAME"; }`, in the format of
        `EnvironmentFile=` in {manpage}`systemd.exec(5)`.
      '';
    };

    skillPackages = mkOption {
      type = types.listOf types.package;
      default = [ ];
      example = literalExpression "[ pkgs.github-mcp-server ]";
      description = "Packages on the PATH of skills.";
    };

    agentPackages = mkOption {
      type = types.listOf types.package;
      default = [ ];
      example = literalExpression "[ pkgs.python3 pkgs.git ]";
      description = ''
        Packages on the PATH in sandboxes, besides a shell and the usual text tools.
        Every group can read their closure, and nothing else of the store.
      '';
    };

    operators = mkOption {
      type = types.listOf types.str;
      default = [ ];
      example = [ "alice" ];
      description = ''
        Users who may use the control socket. They can chat as any group, read the audit trail
        and approve calls.
      '';
    };

    readPaths = mkOption {
      type = types.listOf outsideStore;
      default = [ ];
      example = [ "/home/alice/notes" ];
      description = ''
        Paths under {file}`/home`, {file}`/root` or {file}`/tmp` that the service may read.
        The mounts, playbooks, instructions and skills' `paths` in {option}`settings` and the directory of {option}`configFile` need no entry.
      '';
    };

    writePaths = mkOption {
      type = types.listOf outsideStore;
      default = [ ];
      example = [ "/srv/shopping" ];
      description = ''
        Paths that the service may change, for a skill or for a mount in {option}`configFile`.
        The mounts and skills' `paths` in {option}`settings` need no entry.
      '';
    };
  };
}

# Evaluates the module with only nixpkgs' lib. The few NixOS options and packages that it touches
# have stand-ins here, so a use of any other is an error.
{
  lib,
  replacements ? { },
}:

let
  inherit (lib) types;
  option = type: default: lib.mkOption { inherit type default; };
  each = module: option (types.attrsOf (types.submodule module)) { };
  strings = option (types.listOf types.str) [ ];
  section = option (types.attrsOf types.anything) { };

  # Like a real one, its path changes with its content.
  make =
    name: attrs:
    derivation (
      {
        inherit name;
        system = "x86_64-linux";
        builder = "/bin/false";
      }
      // attrs
    )
    // {
      meta.mainProgram = name;
    };

  pkgs =
    lib.genAttrs [
      "bash"
      "coreutils"
      "curl"
      "diffutils"
      "findutils"
      "gawk"
      "github-mcp-server"
      "gnugrep"
      "gnused"
      "gnutar"
      "gzip"
      "jq"
      "nonnaclaw"
      "podman"
      "python3"
      "runc"
      "tzdata"
    ] (name: make name { })
    // {
      stdenv = {
        buildPlatform.canExecute = _: true;
        hostPlatform = { };
      };
      runCommand =
        name: attrs: script:
        make name (attrs // { inherit script; });
      writeShellScriptBin = name: script: make name { inherit script; };
      buildEnv = attrs: make attrs.name attrs;
      closureInfo = make "closure-info";
      formats.toml = _: {
        type = types.toml;
        generate = name: value: make name { json = builtins.toJSON value; };
      };
    }
    // replacements;

  unit = {
    description = option types.str "";
    wantedBy = strings;
    wants = strings;
    after = strings;
    partOf = strings;
  };

  service =
    { config, ... }:
    {
      options = unit // {
        path = option (types.listOf (types.either types.package types.str)) [ ];
        environment = option (types.attrsOf types.str) { };
        reloadTriggers = option (types.listOf types.package) [ ];
        stopIfChanged = option types.bool true;
        serviceConfig = section;
      };
      config.environment.PATH = lib.makeBinPath config.path;
    };

  nixos.options = {
    assertions = option (types.listOf types.attrs) [ ];
    environment = {
      etc = each { options.source = lib.mkOption { type = types.path; }; };
      systemPackages = option (types.listOf types.package) [ ];
    };
    networking.proxy.envVars = option types.attrs { };
    systemd = {
      services = each service;
      sockets = each {
        options = unit // {
          listenStreams = strings;
          socketConfig = section;
        };
      };
    };
    users = {
      groups = each { options.members = strings; };
      users = each {
        options = {
          isSystemUser = option types.bool false;
          autoSubUidGidRange = option types.bool false;
          group = option types.str "";
          home = option types.path "/var/empty";
        };
      };
    };
    virtualisation = {
      containers.enable = option types.bool false;
      podman.package = option types.package pkgs.podman;
    };
  };
in
module:
(lib.evalModules {
  specialArgs = { inherit pkgs; };
  modules = [
    nixos
    ../../module.nix
    module
  ];
}).config

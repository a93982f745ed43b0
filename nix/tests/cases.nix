# What the module must accept and refuse. Evaluates to a count, or throws the failed cases.
{ lib }:

let
  evaluate = import ./evaluate.nix { inherit lib; };

  base = {
    enable = true;
    credentials.anthropic = "/run/secrets/anthropic";
    settings.models.default = {
      model = "claude-sonnet-5-6";
      key.credential = "anthropic";
    };
  };
  system = change: evaluate { services.nonnaclaw = lib.recursiveUpdate base change; };

  daemon = change: (system change).systemd.services.nonnaclaw;
  podman = change: (system change).systemd.services.nonnaclaw-podman;
  built = change: (system change).environment.etc."nonnaclaw/config.toml".source;
  checked = change: lib.hasInfix "nonnaclaw check" (built change).script;

  # As nixos-rebuild decides it.
  fixed = unit: builtins.toJSON (removeAttrs unit [ "reloadTriggers" ]);
  reloads =
    change: fixed (daemon change) == fixed (daemon { }) && "${built change}" != "${built { }}";

  complaints =
    change: lib.catAttrs "message" (lib.filter (it: !it.assertion) (system change).assertions);
  accepted = change: complaints change == [ ] && wellTyped change;
  refused = words: change: lib.any (lib.hasInfix words) (complaints change);
  wellTyped = change: (builtins.tryEval (lib.stringLength (builtins.toJSON (system change)))).success;

  mount = host: write: { settings.groups.main.mounts = [ { inherit host write; } ]; };
  playbook = path: { settings.groups.main.playbooks = [ path ]; };
  instructions = value: { settings.defaults.instructions = value; };
  skill = value: { settings.skills.tool = value; };
  key = value: { settings.models.other.key = value; };

  # One of each kind of key that takes a secret.
  secretKeys = [
    "models.other.key"
    "models.other.oauth_token"
    "transcription.key"
    "groups.main.token"
    "hooks.alarm.token"
    "hooks.alarm.hmac.secret"
    "skills.tool.oauth.client_secret"
    "skills.tool.env.DB_PASS"
    "skills.tool.headers.X-Api-Key"
    "skills.tool.services.bridge.env.PGPASSWORD"
    "skills.tool.setup.env.AWS_SECRET_ACCESS_KEY"
    "scopes.site.oauth.client_secret"
    "scopes.site.env.TOKEN"
    "scopes.site.headers.Cookie"
  ];
  secretCases = lib.mergeAttrsList (
    map (
      name:
      let
        set = value: { settings = lib.setAttrByPath (lib.splitString "." name) value; };
      in
      {
        "${name}: a declared credential is accepted" = accepted (set {
          credential = "anthropic";
        });
        "${name}: another credential is refused" = refused "antropic" (set {
          credential = "antropic";
        });
        "${name}: a literal is refused" = refused name (set "made-up");
        "${name}: a file in the store is refused" = refused "${name}.file" (set {
          file = ./cases.nix;
        });
      }
    ) secretKeys
  );

  cases = secretCases // {
    "a plain config is accepted" = accepted { };
    "nothing is set up until it is enabled" = (evaluate { }).systemd.services == { };
    "the config is checked at build time" = checked { };
    "the check can be turned off" = !checked { checkConfig = false; };
    "a config file in the store is checked" = checked { configFile = ../../Cargo.toml; };
    "a config file in a checkout is not checked" =
      !checked { configFile = "/srv/assistant/config.toml"; };
    "a checkout in a home is let through" =
      (daemon { configFile = "/home/alice/assistant/config.toml"; }).serviceConfig.BindReadOnlyPaths
      == [ ''"-/home/alice/assistant"'' ];

    "a new setting reloads" = reloads { settings.assistant.name = "Nina"; };
    "a new agent package reloads" = reloads {
      agentPackages = [ (system { }).virtualisation.podman.package ];
    };
    "a new mount outside the homes reloads" = reloads (mount "/srv/lists" true);
    "Podman may write a writable mount" =
      (podman (mount "/srv/lists" true)).serviceConfig.BindPaths == [ ''"-/srv/lists"'' ];
    "Podman may write a skill's writable path" =
      (podman (skill {
        paths = [
          {
            host = "/srv/notes";
            write = true;
          }
        ];
      })).serviceConfig.BindPaths == [ ''"-/srv/notes"'' ];
    "Podman may not write a read-only mount" =
      (podman (mount "/home/alice/recipes" false)).serviceConfig.BindPaths == [ ];
    "a mount in a home is let through, quoted" =
      (daemon (mount "/home/alice/100% \"mine\"" false)).serviceConfig.BindReadOnlyPaths
      == [ ''"-/home/alice/100%% \"mine\""'' ];
    "another state directory is writable" =
      (daemon { settings.daemon.state_dir = "/data/nonna"; }).serviceConfig.BindPaths
      == [ ''"-/data/nonna"'' ];

    "playbooks in the store are checked, and reload" =
      checked (playbook "${./.}/*") && reloads (playbook "${./.}/*");
    "a playbook may be a Nix path" = accepted (playbook ./.) && reloads (playbook ./.);
    "playbooks outside the store are not checked" = !checked (playbook "/srv/playbooks/*");
    "playbooks in a home are let through to Podman, up to the wildcard" =
      (podman (playbook "/home/alice/books/a*/skills")).serviceConfig.BindReadOnlyPaths
      == [ ''"-/home/alice/books"'' ];
    "a relative playbook is refused" = refused "books/*" (playbook "books/*");
    "instructions as text are checked" = checked (instructions "Be brief.");
    "instructions in the store are accepted" = accepted (instructions {
      file = ./cases.nix;
    });
    "the folder of instructions in a home is let through" =
      (daemon (instructions {
        file = "/home/alice/nonna/main.md";
      })).serviceConfig.BindReadOnlyPaths == [ ''"-/home/alice/nonna"'' ];

    "credentials are loaded" =
      (daemon { }).serviceConfig.LoadCredential == [ "anthropic:/run/secrets/anthropic" ];
    "operators join the group" =
      (system { operators = [ "alice" ]; }).users.groups.nonnaclaw.members == [ "alice" ];
    "a secret in a file is accepted" = accepted (key {
      file = "/run/secrets/other";
    });
    "plain variables are accepted" = accepted (skill {
      env = {
        MAX_TOKENS = "100";
        TOKEN_PATH = "{state}/token";
        PRIVATE_KEY = "/run/secrets/key.pem";
        ASK_PASS = "true";
      };
    });
    "a pin named like a secret is accepted" = accepted { settings.scopes.site.pin.token = "x"; };

    "a refused key never reaches the store" = "${built (key "sk-one")}" == "${built (key "sk-two")}";
    "a refusal does not repeat the key" = !refused "sk-made-up" (key "sk-made-up");
    "a secret file in the store is refused" = refused "models.other.key.file" (key {
      file = "${./cases.nix}";
    });
    "an env_file in the store is refused" = refused "daemon.env_file" {
      settings.daemon.env_file = ./cases.nix;
    };
    "a literal for a listed secret is refused" = refused "skills.tool.env.PIN" (skill {
      secrets = [ "PIN" ];
      env.PIN = "1234";
    });
    "a literal for a preset's secret is refused" = refused "TELEGRAM_API_HASH" (skill {
      from = "builtin:telegram-user";
      env.TELEGRAM_API_HASH = "x";
    });
    "a key that starts with a slash is refused" = refused "skills.tool.env.API_KEY" (skill {
      env.API_KEY = "/made+up";
    });
    "a literal Authorization header is refused" = refused "headers.Authorization" (skill {
      headers.Authorization = "Bearer x";
    });
    "a credential given as a path is refused" = !wellTyped { credentials.anthropic = ./cases.nix; };
    "an environment file in the store is refused" = !wellTyped { environmentFile = "${./cases.nix}"; };
    "a mount under ~ is refused" = refused "~/recipes" (mount "~/recipes" false);
    "a setting that TOML cannot hold is refused" = !wellTyped { settings.assistant.name = null; };
  };

  failed = lib.attrNames (lib.filterAttrs (_: passed: !passed) cases);
in
lib.throwIf (failed != [ ]) "failed cases:\n${lib.concatLines failed}"
  "${toString (lib.length (lib.attrNames cases))} module cases passed"

# Finds the secrets in `settings`. `nonnaclaw check` refuses literal ones too, but it runs only
# after the file is in the store, where every user can read it.
{ lib, settings }:

let
  # Every value that is not a table, with the keys that lead to it.
  leaves =
    keys: value:
    if lib.isAttrs value && !lib.isStringLike value then
      lib.concatLists (lib.mapAttrsToList (key: leaves (keys ++ [ key ])) value)
    else
      [ { inherit keys value; } ];

  presetSecrets =
    from:
    let
      manifest = ../skills + "/${lib.removePrefix "builtin:" from}/skill.toml";
    in
    lib.optionals (lib.isString from && lib.hasPrefix "builtin:" from && lib.pathExists manifest) (
      (lib.importTOML manifest).secrets or [ ]
    );

  declared = lib.concatMap (skill: skill.secrets or [ ] ++ presetSecrets (skill.from or null)) (
    lib.attrValues (settings.skills or { })
  );

  soundsSecret =
    name:
    lib.match "(.*[-_])?(TOKEN|SECRET|PASSWORD|API[-_]?KEY|AUTHORIZATION|COOKIE)" (lib.toUpper name)
    != null;

  # What the keys lead to: "secret", "variable" (text or a secret), or null for anything else.
  slot =
    keys:
    let
      is = pattern: lib.match pattern (lib.concatStringsSep "/" keys) != null;
      name = lib.last keys;
    in
    if is "models/[^/]+/(key|oauth_token)|(groups|hooks)/[^/]+/token|hooks/[^/]+/hmac/secret" then
      "secret"
    else if is "(skills|scopes)/[^/]+/(setup/|services/[^/]+/)?(env|headers)/[^/]+" then
      if lib.elem name declared || soundsSecret name then "secret" else "variable"
    else
      null;

  all = leaves [ ] settings;
  references =
    kind: lib.filter ({ keys, ... }: lib.last keys == kind && slot (lib.init keys) != null) all;
  stored = { value, ... }: lib.isPath value || lib.hasPrefix builtins.storeDir (toString value);
in
{
  # The names of the settings that would put a secret in the store.
  leaks = map ({ keys, ... }: lib.showOption keys) (
    lib.filter ({ keys, ... }: slot keys == "secret") all
    ++ lib.filter stored (
      references "file"
      ++ lib.filter (
        { keys, ... }:
        keys == [
          "daemon"
          "env_file"
        ]
      ) all
    )
  );

  # The names of the credentials that the settings use.
  credentials = lib.catAttrs "value" (references "credential");
}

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

  schema = lib.importJSON ../schema/config.schema.json;

  # The name of the definition in the schema that the keys lead to, or null.
  typeAt =
    node: keys:
    let
      reference = node."$ref" or null;
      name = lib.mapNullable baseNameOf reference;
      alternatives = node.allOf or [ ] ++ node.anyOf or [ ] ++ node.oneOf or [ ];
      namedEntries = lib.attrValues (node.patternProperties or { });
      otherEntries = lib.filter lib.isAttrs [ node.additionalProperties or null ];
      property = node.properties.${lib.head keys} or null;
      children = if property != null then [ property ] else namedEntries ++ otherEntries;
      found =
        map (alternative: typeAt alternative keys) alternatives
        ++ lib.optionals (keys != [ ]) (map (child: typeAt child (lib.tail keys)) children);
    in
    if reference == null then
      lib.findFirst (type: type != null) null found
    else if keys == [ ] then
      name
    else
      typeAt schema.definitions.${name} keys;

  # Any literal under such a name is refused, since a real key can start with a slash.
  namesSecret =
    name:
    lib.match "(.*[-_])?(TOKEN|SECRET|PASSWORD|API[-_]?KEY|AUTHORIZATION|COOKIE)" (lib.toUpper name)
    != null;

  # These two follow `nonnaclaw check`: such a name holds a secret, unless its value is a path or a switch.
  soundsSecret =
    name:
    lib.match ".*(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|[-_]PASS|AUTHORIZATION|COOKIE|(API|ACCESS|PRIVATE|SECRET)[-_]?KEY)" (
      lib.toUpper name
    ) != null;
  isPathOrSwitch =
    value:
    lib.isString value
    && !stored { inherit value; }
    && lib.match "(/|~|[{]state[}]).*|true|false" value != null;

  takesSecret =
    keys:
    lib.elem (typeAt schema keys) [
      "SecretRef"
      "TextOrSecret"
    ];

  isLiteralSecret =
    { keys, value }:
    let
      name = lib.last keys;
      holdsSecret =
        lib.elem name declared || namesSecret name || (soundsSecret name && !isPathOrSwitch value);
    in
    typeAt schema keys == "SecretRef" || (takesSecret keys && holdsSecret);

  all = leaves [ ] settings;
  references =
    kind: lib.filter ({ keys, ... }: lib.last keys == kind && takesSecret (lib.init keys)) all;
  stored = { value, ... }: lib.isPath value || lib.hasPrefix builtins.storeDir (toString value);
in
{
  # The names of the settings that would put a secret in the store.
  leaks = map ({ keys, ... }: lib.showOption keys) (
    lib.filter isLiteralSecret all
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

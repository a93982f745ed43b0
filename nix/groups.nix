# The host paths that `settings` gives to groups.
{ lib, settings }:

let
  tables = lib.attrValues (settings.groups or { }) ++ [
    (settings.defaults or { })
    (settings.registration or { })
  ];
  collect = pick: lib.concatMap pick tables;

  # A Nix path becomes its copy in the store, as it does in the config.
  asStrings = map (path: "${path}");
  playbooks = asStrings (collect (table: table.playbooks or [ ]));
  instructions = asStrings (collect (table: lib.toList (table.instructions.file or [ ])));

  beforeWildcard =
    path: if lib.match ".*[*?[].*" path == null then path else beforeWildcard (dirOf path);
in
{
  mounts = collect (table: table.mounts or [ ]);

  # The playbooks, which may be globs, and the files of instructions.
  paths = playbooks ++ instructions;

  # The folders that hold those. An editor replaces a file, which a bind of the file would not show.
  folders = map beforeWildcard playbooks ++ map dirOf instructions;
}

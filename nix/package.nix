{
  lib,
  stdenv,
  rustPlatform,
  installShellFiles,
  cacert,
}:

let
  manifest = (lib.importTOML ../Cargo.toml).package;
in
rustPlatform.buildRustPackage {
  pname = manifest.name;
  inherit (manifest) version;

  # What `cargo package` ships, so that an edit to the docs rebuilds nothing.
  src = lib.fileset.toSource {
    root = ../.;
    fileset = lib.fileset.unions (
      [
        ../Cargo.toml
        ../Cargo.lock
      ]
      ++ map (path: ../. + path) manifest.include
    );
  };
  cargoLock.lockFile = ../Cargo.lock;

  nativeBuildInputs = [ installShellFiles ];

  # The other tests need containers, which the build sandbox cannot run.
  cargoTestFlags = [ "--lib" ];
  nativeCheckInputs = [ cacert ];

  postInstall = ''
    install -Dm444 schema/config.schema.json -t $out/share/nonnaclaw
  ''
  + lib.optionalString (stdenv.buildPlatform.canExecute stdenv.hostPlatform) ''
    installShellCompletion --cmd nonnaclaw \
      --bash <($out/bin/nonnaclaw completions bash) \
      --fish <($out/bin/nonnaclaw completions fish) \
      --zsh <($out/bin/nonnaclaw completions zsh)
  '';

  meta = {
    inherit (manifest) description;
    license = lib.licenses.mit;
    mainProgram = "nonnaclaw";
    platforms = lib.platforms.linux;
  };
}

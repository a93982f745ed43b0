{
  description = "A personal AI assistant that lives in your chats";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";

  outputs =
    { self, nixpkgs }:
    let
      forEachSystem =
        outputs:
        nixpkgs.lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (
          system: outputs nixpkgs.legacyPackages.${system} self.packages.${system}
        );
    in
    {
      nixosModules.default = import ./module.nix;

      overlays.default = final: _prev: { nonnaclaw = final.callPackage ./nix/package.nix { }; };

      packages = forEachSystem (
        pkgs: ours: {
          default = ours.nonnaclaw;
          nonnaclaw = pkgs.callPackage ./nix/package.nix { };
          agent-image = pkgs.callPackage ./nix/image.nix { };
        }
      );

      checks = forEachSystem (
        pkgs: ours: {
          inherit (ours) nonnaclaw;
          module = pkgs.writeText "nonnaclaw-module-cases" (
            import ./nix/tests/cases.nix { inherit (pkgs) lib; }
          );
          vm = pkgs.testers.runNixOSTest ./nix/tests/vm.nix;
        }
      );

      devShells = forEachSystem (
        pkgs: ours: {
          default = pkgs.mkShell {
            inputsFrom = [ ours.nonnaclaw ];
            packages = [
              pkgs.clippy
              pkgs.deadnix
              pkgs.nixfmt
              pkgs.python3
              pkgs.ruff
              pkgs.rust-analyzer
              pkgs.rustfmt
              pkgs.shellcheck
              pkgs.statix
            ];
          };
        }
      );

      formatter = forEachSystem (pkgs: _: pkgs.nixfmt-tree);
    };
}

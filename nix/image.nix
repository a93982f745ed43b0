# An image for groups that need more than the host's tools. The daemon mounts its own binary.
{
  pkgs,
  dockerTools,
  extraPackages ? [ ],
}:

dockerTools.buildLayeredImage {
  name = "nonnaclaw-agent";
  tag = "latest";
  contents =
    import ./tools.nix pkgs
    ++ [
      dockerTools.caCertificates
      dockerTools.usrBinEnv
      pkgs.chromium
      pkgs.git
      pkgs.nodejs
      pkgs.python3
      pkgs.ripgrep
    ]
    ++ extraPackages;
  config.Env = [
    "PATH=/bin"
    "FONTCONFIG_FILE=${pkgs.makeFontsConf { fontDirectories = [ pkgs.dejavu_fonts ]; }}"
  ];
}
